// Rename, export and delete, for a session in the sidebar or the one that is shown.

export function sessionMenu(ui) {
  const { menu, options, renameDialog, newTitle, deleteDialog, doomedTitle } = ui.refs;
  let shownTitle = "";
  let target;

  ui.on("title", (title) => {
    shownTitle = title;
    options.hidden = !title;
  });

  ui.action("options", (button) => {
    const row = button.closest("li");
    target = row
      ? { id: row.dataset.key, title: row.querySelector("a").textContent }
      : { id: ui.state.sessionId, title: shownTitle };
    for (const link of menu.querySelectorAll("[data-export]")) {
      link.href = `${ui.root.dataset.root}sessions/${target.id}/export?as=${link.dataset.export}`;
    }
    const { left, top, bottom } = button.getBoundingClientRect();
    const below = bottom < innerHeight * 0.6;
    Object.assign(menu.style, {
      left: `clamp(8px, ${left}px, 100% - ${getComputedStyle(menu).width} - 8px)`,
      top: below ? `${bottom + 4}px` : "",
      bottom: below ? "" : `${innerHeight - top + 4}px`,
    });
  });
  ui.action("export", () => menu.hidePopover());
  ui.action("close-dialog", (button) => button.closest("dialog").close());

  ui.action("rename", () => {
    menu.hidePopover();
    newTitle.value = target.title;
    renameDialog.showModal();
    newTitle.select();
  });
  ui.action("save-title", async () => {
    const { id } = target;
    renameDialog.close();
    const session = await (
      await ui.request(`sessions/${id}`, "PATCH", { title: newTitle.value })
    ).json();
    if (id === ui.state.sessionId) ui.emit("title", session.title);
    ui.emit("sessions");
  });

  ui.action("delete", () => {
    menu.hidePopover();
    doomedTitle.textContent = target.title;
    deleteDialog.showModal();
  });
  ui.action("confirm-delete", async () => {
    const { id } = target;
    deleteDialog.close();
    await ui.request(`sessions/${id}`, "DELETE");
    if (id === ui.state.sessionId) ui.open(null);
    ui.store.set(`draft:${id}`, null);
    ui.emit("sessions");
    ui.focusInput();
  });
}
