// Swagger UI takes its dark colours from a class, and not from the reader's setting.
"use strict";

const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.onchange = () => document.documentElement.classList.toggle("dark-mode", darkness.matches);
darkness.onchange();
