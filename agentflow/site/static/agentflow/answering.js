// Conveniences for opening a link, and for answering a question. The pages work without this file.
"use strict";

const linkForm = document.querySelector("#open-link");
function openLink() {
  if (!linkForm || !location.hash) return;
  linkForm.elements.link.value = location.hash;
  history.replaceState(null, "", location.pathname);
  linkForm.submit();
}
// Not before site.js has run, which tells the server the reader's zone.
document.addEventListener("DOMContentLoaded", openLink);
addEventListener("hashchange", openLink);

// A file that is too large is refused when it is chosen, not after it has been sent.
document.addEventListener("change", ({ target }) => {
  if (!target.dataset.limit) return;
  const large = [...target.files].find((file) => file.size > Number(target.dataset.limit));
  target.setCustomValidity(large ? `${large.name} is larger than the limit of ${target.dataset.limit / 2 ** 20} MB.` : "");
  target.reportValidity();
});
