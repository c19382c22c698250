"""A Veros set-up: a small basin with a front, a slope and a cape. It knows nothing of mpido."""

import numpy as np
from veros import VerosSetup, veros_routine

DAY = 86400.0
THICKNESSES = np.array([215.0, 190, 165, 140, 115, 90, 65, 40])  # metres, from the bottom up


class Basin(VerosSetup):
    """Its eddies are not resolved. The `closure` stands in for them, with a `diffusivity` in m2/s."""

    def __init__(self, closure, diffusivity, **settings):
        self.closure = {
            "horizontal": {"enable_hor_diffusion": True, "K_h": diffusivity},
            "redi": {"enable_neutral_diffusion": True, "K_iso_0": diffusivity},
            "gent_mcwilliams": {
                "enable_neutral_diffusion": True,
                "K_iso_0": diffusivity,
                "enable_skew_diffusion": True,
                "K_gm_0": diffusivity,
            },
        }[closure]
        super().__init__(override=settings)

    @veros_routine
    def set_parameter(self, state):
        state.settings.update(
            **self.closure,
            identifier="basin",
            nx=10,
            ny=12,
            nz=len(THICKNESSES),
            coord_degree=True,
            x_origin=-40.0,
            y_origin=35.0,
            dt_mom=1200.0,
            dt_tracer=DAY,
            eq_of_state_type=1,
            enable_conserve_energy=False,
            enable_hor_friction=True,
            A_h=5e4,
            enable_bottom_friction=True,
            r_bot=1e-5,
            enable_implicit_vert_friction=True,
            kappaM_0=1e-3,
            kappaH_0=2e-5,
            iso_slopec=0.002,
            iso_dslope=0.0005,
        )

    @veros_routine
    def set_grid(self, state):
        vs = state.variables
        vs.dxt, vs.dyt, vs.dzt = np.ones_like(vs.dxt), np.ones_like(vs.dyt), THICKNESSES

    @veros_routine
    def set_coriolis(self, state):
        vs = state.variables
        vs.coriolis_t = 2 * state.settings.omega * np.sin(np.radians(vs.yt)) + 0 * vs.coriolis_t

    @veros_routine
    def set_topography(self, state):
        vs = state.variables
        lon, lat = np.meshgrid(vs.xt, vs.yt, indexing="ij")
        vs.kbot = np.where((lon < -39) & (lat > 43), 0, np.where(lon < -40, 3, 1))

    @veros_routine
    def set_initial_conditions(self, state):
        vs = state.variables
        lon, lat, z = np.meshgrid(vs.xt, vs.yt, vs.zt, indexing="ij")
        south = np.tanh((40 + np.sin(np.pi * lon / 4) - lat) / 1.5)
        vs.temp = np.stack(3 * [(4 + (11 + 4 * south) * np.exp(z / 400)) * vs.maskT], axis=-1)
        vs.salt = np.stack(3 * [(35 + 0.5 * south * np.exp(z / 400)) * vs.maskT], axis=-1)
        vs.surface_taux = 0.1 * np.cos(np.pi * (lat[..., 0] - 40) / 6) * vs.maskU[..., -1]

    @veros_routine
    def set_forcing(self, state):
        pass

    @veros_routine
    def set_diagnostics(self, state):
        state.diagnostics.clear()

    @veros_routine
    def after_timestep(self, state):
        pass
