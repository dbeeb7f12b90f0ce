// Names the cell of the map that has the pointer or the focus, and keeps that label inside the viewport.

const margin = 6;
const tooltip = document.getElementById("tooltip");

/** @param {EventTarget | null} target */
function showTooltip(target) {
  if (!tooltip) return;
  tooltip.hidden = true;
  if (!(target instanceof HTMLElement && target.matches(".map a"))) return;
  tooltip.textContent = target.ariaLabel;
  tooltip.style.left = "0";
  tooltip.hidden = false;
  const cell = target.getBoundingClientRect();
  const maxLeft = document.documentElement.clientWidth - tooltip.offsetWidth - margin;
  tooltip.style.left = `${Math.max(margin, Math.min(cell.left - margin, maxLeft))}px`;
  tooltip.style.top = `${scrollY + cell.top - tooltip.offsetHeight - margin}px`;
}

document.addEventListener("pointerover", ({ target }) => showTooltip(target));
document.addEventListener("focusin", ({ target }) => showTooltip(target));
document.addEventListener("focusout", () => showTooltip(null));
