// The view of LivePicture. The picture itself is HTML and CSS: this keeps its state, and talks to the kernel.

const KEPT = ["view", "pass"]; // the groups of radio buttons whose choice outlasts a redraw

function render({ model, el }) {
  const listeners = new AbortController();
  const { signal } = listeners;
  const all = (selector) => [...el.querySelectorAll(selector)];
  const [hideCopy, picture, rerun] = ["style", "div", "div"].map((name) => document.createElement(name));
  const copy = `.${model.get("copy_class")}`;
  // JupyterLab has all its notebooks in one page, and a duplicated one must keep its own picture.
  const besideThis = `.jp-OutputArea:has(${copy}-live) > .jp-OutputArea-child:has(${copy}):not(:has(${copy}-live))`;
  hideCopy.textContent = `${copy}:not(.jp-OutputArea *), ${besideThis} { display: none !important }`;
  picture.className = `cube-live ${model.get("copy_class")}-live`;
  rerun.className = "cube-rerun";
  rerun.textContent = model.get("rerun");
  el.append(hideCopy, picture, rerun);

  const asked = new Set();

  function draw() {
    const places = all(".scroll").map((box) => [box.scrollLeft, box.scrollTop]);
    const open = all("details").map((details) => details.open);
    picture.innerHTML = model.get("html");
    asked.clear();
    choose();
    all("details").forEach((details, n) => (details.open = open[n] ?? false));
    all(".scroll").forEach((box, n) => box.scrollTo(...(places[n] ?? [0, 0])));
  }

  function choose() {
    for (const [group, choice] of Object.entries(model.get("chosen"))) {
      for (const radio of all(`input[name="${group}"].${choice}`)) radio.checked = true;
    }
  }

  function remember({ target }) {
    if (!KEPT.includes(target.name)) return;
    model.set("chosen", { ...model.get("chosen"), [target.name]: target.className });
    model.save_changes();
  }

  function askAboutPair() {
    if (!el.querySelector(".unanswered")) return;
    const classes = all(":is(.tile, .node, .cells):is(:hover, :focus)").flatMap((each) => [...each.classList]);
    const pair = [...new Set(classes.filter((name) => /^t\d+$/.test(name)))].map((name) => +name.slice(1)).sort();
    if (pair.length != 2 || asked.has(`${pair}`)) return;
    asked.add(`${pair}`);
    model.send({ pair });
  }

  function askForListing({ target }) {
    if (!target.matches(".show-all")) return;
    target.disabled = true;
    model.send({ tab: target.dataset.tab });
  }

  function takeAnswer({ pair, tab, html }) {
    if (pair) {
      if (asked.has(`${pair}`)) el.querySelector(".pairs").insertAdjacentHTML("afterbegin", html);
    } else {
      const view = el.querySelector(`.view[aria-label="${tab}"]`);
      const { scrollTop } = [...view.querySelectorAll(".scroll")].at(-1);
      view.innerHTML = html;
      choose();
      [...view.querySelectorAll(".scroll")].at(-1).scrollTop = scrollTop;
    }
  }

  // A busy kernel hears nothing, so the page itself turns away a second click, and Stop is an interrupt.
  const panel = () => el.closest(".cube-controls");
  const kernel = model.widget_manager?.kernel;

  function guardButtons(event) {
    if (!panel()?.contains(event.target)) return;
    if (event.target.closest(".cube-stop") && event.detail < 2) kernel?.interrupt();
    if (!event.target.closest(".cube-job")) return;
    if (panel().classList.contains("cube-waiting")) event.stopPropagation();
    panel().classList.add("cube-waiting");
  }

  // The notebook would take the arrow keys of a list or a slider for moving between cells.
  function keepKeys({ target }) {
    if (panel()?.contains(target) && target.matches("select, .noUi-handle")) target.dataset.lmSuppressShortcuts = "";
  }

  const orphan = () => picture.classList.add("cube-orphan");
  const orphanIfGone = (_, status) => /restarting|terminating|dead/.test(status) && orphan();
  picture.classList.toggle("cube-can-stop", Boolean(kernel));
  kernel?.statusChanged?.connect(orphanIfGone);
  kernel?.disposed?.connect(orphan);

  draw();
  model.on("change:html", draw);
  model.on("change:chosen", choose);
  model.on("change:jobs_done", () => panel()?.classList.remove("cube-waiting"));
  model.on("msg:custom", takeAnswer);
  el.addEventListener("change", remember, { signal });
  el.addEventListener("pointerover", askAboutPair, { signal });
  el.addEventListener("click", askForListing, { signal });
  document.addEventListener("click", guardButtons, { capture: true, signal });
  document.addEventListener("focusin", keepKeys, { signal });
  return () => {
    listeners.abort();
    kernel?.statusChanged?.disconnect(orphanIfGone);
    kernel?.disposed?.disconnect(orphan);
  };
}

export default { render };
