"use strict";
const film = document.getElementById("film");
const { moments, sensors, fields } = JSON.parse(document.getElementById("frames").textContent);
const [controls, field, play, slider, moment] = [".controls", "select", "button", "input", "output"].map(
  (selector) => film.querySelector(selector),
);
const FRAME_MILLISECONDS = 150;
let timer = null;

function show() {
  const now = slider.valueAsNumber;
  moment.textContent = moments[now];
  slider.setAttribute("aria-valuetext", moments[now]);
  film.querySelectorAll(".view").forEach((view, number) => {
    const reel = fields[field.selectedIndex][number];
    const [image, low, high] = reel.frames[now];
    Object.assign(view.querySelector(".map img"), { src: image, alt: reel.title });
    view.querySelector("h3").textContent = reel.title;
    view.querySelector(".bar img").src = reel.bar;
    view.querySelector(".low").textContent = low;
    view.querySelector(".high").textContent = high;
    view.querySelectorAll(".sensors path").forEach((path) => path.setAttribute("d", sensors[now]));
  });
}

function pause() {
  clearInterval(timer);
  timer = null;
  play.textContent = "Play";
}

function advance() {
  slider.value = (slider.valueAsNumber + 1) % moments.length;
  show();
  if (slider.value === slider.max) pause();
}

play.addEventListener("click", () => {
  if (timer) return pause();
  timer = setInterval(advance, FRAME_MILLISECONDS);
  play.textContent = "Pause";
  advance();
});
slider.addEventListener("input", () => {
  pause();
  show();
});
field.addEventListener("change", show);
controls.hidden = false;
