"""A staggered grid, split over ranks by PETSc: stencils, masks, pressure and sampling."""
