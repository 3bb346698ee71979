// The chat says when a tool has run, so that the page can show what it changed.
document.addEventListener("aiui:tool", async ({ detail }) => {
  if (detail.name !== "cancel_order" || detail.status !== "done") return;
  const response = await fetch(location.href);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  document.querySelector("#order").replaceWith(fresh.querySelector("#order"));
});
