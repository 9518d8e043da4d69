// One prediction's page: a large explanation, and beside it the channels that gave it most.
import { paintAlone } from "./changes.js";
import { Contributions } from "./contributions.js";
import { button, html, menu, setChildren } from "./dom.js";
import { colourBar, colourMap, tileRange } from "./paint.js";
import { aspectOf, Frame } from "./pictures.js";
import { SlowQuestion } from "./protocol.js";
import { steady } from "./steady.js";
import { shapeText } from "./structure.js";
import { targetQuery, withoutBox } from "./targets.js";
import { changeDetector, update, view } from "./view.js";

/**
 * @typedef {import("./protocol.js").Run} Run
 * @typedef {import("./protocol.js").Query} Query
 * @typedef {import("./protocol.js").Explanation} Explanation
 * @typedef {{title: string, shows: string, reads?: "maps" | "attention"}} Method
 */

const EVIDENCE = "evidence for the target";
const ATTENDED = "share of the attention";
/** @type {Record<string, Method>} */
const METHODS = {
  auto: { title: "automatic", shows: EVIDENCE, reads: "maps" },
  gradcam: { title: "Grad-CAM", shows: EVIDENCE, reads: "maps" },
  "gradcam++": { title: "Grad-CAM++", shows: EVIDENCE, reads: "maps" },
  hirescam: { title: "HiResCAM", shows: EVIDENCE, reads: "maps" },
  layercam: { title: "LayerCAM", shows: EVIDENCE, reads: "maps" },
  eigencam: { title: "Eigen-CAM", shows: "what stands out, whatever the target", reads: "maps" },
  scorecam: { title: "Score-CAM", shows: EVIDENCE, reads: "maps" },
  ablationcam: { title: "Ablation-CAM", shows: EVIDENCE, reads: "maps" },
  attention: { title: "Attention", shows: ATTENDED, reads: "attention" },
  rollout: { title: "Attention rollout", shows: ATTENDED, reads: "attention" },
  occlusion: { title: "Occlusion", shows: "what the target loses without it" },
  rise: { title: "RISE", shows: EVIDENCE },
  integrated: { title: "Integrated gradients", shows: "each pixel's part in the target" },
  gradient: { title: "Gradient", shows: "how much each pixel changes the target" },
  guided: { title: "Guided backpropagation", shows: "the detail that raises the target" },
  deconvnet: { title: "Deconvnet", shows: "the detail that raises the target" },
};
const MARGIN = 20;
/** What lies above and below the large picture, with the list of changes. */
const SURROUND = 200;

const headline = html("h2", { class: "clipped" });
const earlier = html("span", { class: "chip clipped" });
const tools = html("div", { class: "line wraps choices" });
const head = html(
  "div",
  { class: "stack page-head explanation-head" },
  html(
    "div",
    { class: "line" },
    button("Overview", () => update({ explain: "", layer: "" })),
    headline,
    earlier,
  ),
  tools,
);
const pictures = html("div", { class: "halves" });
const status = html("div", { class: "line wraps legend status" });
const ranking = html("p", { class: "muted ranking" });
const channelColumn = html("div", { class: "stack" });
const body = html(
  "div",
  { class: "explanation" },
  html("div", { class: "stack large" }, pictures, status),
  channelColumn,
);

const usualQuestion = new SlowQuestion("explanation");
const questions = [new SlowQuestion("explanation"), new SlowQuestion("explanation")];
const rankQuestion = new SlowQuestion("contributions");
const [toolsChanged, subjectChanged] = [changeDetector(), changeDetector()];
/** @type {Frame[]} */
let frames = [];
/** @type {Contributions | undefined} */
let channels;
/**
 * By the default method and layer, and before any change.
 * @type {Explanation | undefined}
 */
let usual;
let ranked = "";

/** @param {Run} run @param {number} part Which of two pictures it is. */
function targetFor(run, part) {
  return targetQuery(part || run.query.frame ? withoutBox(view.explain) : view.explain);
}

/**
 * The layer whose maps are weighed where the user has chosen none, or -1. It is that of the
 * unchanged run, so that the channels stay where they are as they are switched off.
 * @param {Run} run
 */
export async function usualLayer(run) {
  const query = { run: run.id, ...targetQuery(view.explain), method: "auto" };
  // The page shows why, if the chosen method fails too.
  usual = await usualQuestion.ask(query).catch(() => undefined);
  return usual?.layer ?? -1;
}

export function leaveExplanation() {
  for (const question of [usualQuestion, ...questions, rankQuestion]) question.stop();
  ranked = "";
}

/** @param {Run} run @param {number} index */
function showTools({ layers }, index) {
  const hasAttention = layers.some(({ queries }) => queries);
  const methods = Object.entries(METHODS).filter(
    ([, { reads }]) => hasAttention || reads !== "attention",
  );
  const choices = layers.filter(
    ({ name, covers, isMinor }) => name === view.layer || (covers && !isMinor),
  );
  const usualName = usual ? `automatic: ${layers[usual.layer].label}` : "automatic";
  setChildren(
    tools,
    menu(
      "Method",
      methods.map(([name, { title }]) => [name, title]),
      view.by,
      (by) => update({ by }),
    ),
    menu(
      "Layer",
      [
        ["", usualName],
        ...choices.map((each) => [each.name, `${each.label} · ${shapeText(each)}`]),
      ],
      view.layer,
      (layer) => update({ layer }),
    ),
    index >= 0 &&
      button("Open the layer", () => update({ explain: "", layer: layers[index].name })),
  );
}

/**
 * Lays the page out, and returns its channels.
 * @param {HTMLElement} scroller @param {Run[]} runs @param {number} index
 * @param {import("./protocol.js").Maps[]} maps @param {import("./lazy.js").LazyCanvases} canvases
 */
export function showExplanation(scroller, runs, index, maps, canvases) {
  if (!head.isConnected) scroller.replaceChildren(head, body);
  const room = scroller.clientWidth - 2 * MARGIN;
  const isNarrow = room < 600;
  const height = innerHeight - scroller.getBoundingClientRect().top - SURROUND;
  const tallest = Math.max(240, height) * aspectOf(runs[0]) * runs.length;
  const width = isNarrow ? room : Math.round(Math.min(0.55 * room, Math.max(280, tallest)));
  body.classList.toggle("narrow", isNarrow);
  body.style.setProperty("--picture", `${width}px`);
  if (runs.length !== frames.length || runs.some((run, i) => run.id !== frames[i].run.id)) {
    frames = runs.map((run, i) => new Frame(run, i === 0));
    setChildren(pictures, ...frames.map(({ area }) => area));
  }
  channels = maps.length
    ? new Contributions(runs, index, maps, isNarrow ? room : room - width - MARGIN, canvases)
    : undefined;
  setChildren(channelColumn, channels && ranking, channels?.grid.element);
  ranked = "";
  return channels;
}

/**
 * Sorts the channels when they have been measured, which takes a run for each.
 * @param {Run} run @param {number} index @param {() => void} repaint
 */
function rankChannels(run, index, repaint) {
  const own = channels;
  const changes = paintAlone();
  const query = {
    run: run.id,
    ...(changes ? { changes } : {}),
    ...targetFor(run, 0),
    layer: index,
  };
  const key = run.query.frame ? "camera" : JSON.stringify(query);
  if (!own || ranked === key) return;
  ranked = key;
  /** @type {(text: string, drops?: Float32Array) => void} */
  const finish = (text, drops) => {
    if (ranked !== key || own !== channels) return;
    ranking.textContent = text;
    channelColumn.setAttribute("aria-busy", "false");
    own.rank(drops);
    own.showChoice();
    repaint();
  };
  if (run.query.frame) {
    rankQuestion.stop();
    finish("Click a channel to switch it off. Pause the camera to sort them by what they gave.");
    return;
  }
  const measuring = `Measuring what each of ${own.layer.channels} channels gave`;
  ranking.textContent = `${measuring}…`;
  channelColumn.setAttribute("aria-busy", "true");
  const score = run.task === "boxes" ? "score" : run.classes.count ? "logit" : "value";
  rankQuestion
    .ask(query, (share) => (ranking.textContent = `${measuring}: ${Math.round(100 * share)}%`))
    .then(
      ({ drops }) =>
        finish(`Each channel with what the ${score} loses without it. Click one to switch it off.`, drops),
      () => finish("These channels do not lead to the target."),
    );
}

/**
 * @param {Run} run @param {number} part @param {number} index @param {Method} method
 * @returns {Query}
 */
function explanationQuery(run, part, index, { reads }) {
  const isUsual = !view.layer && (reads === "attention" || (!run.before && !run.query.frame));
  return {
    ...run.query,
    ...(reads === "attention" ? {} : targetFor(run, part)),
    method: view.by,
    ...(reads && index >= 0 && !isUsual ? { layer: index } : {}),
  };
}

/** @param {Run[]} runs @param {Explanation[]} answers */
function showAnswers(runs, answers) {
  const [{ method, layer, allZero, heat: isHeat, target }] = answers;
  const { title, shows, reads } = METHODS[method];
  headline.textContent = answers.map((answer) => answer.headline).join("  |  ");
  headline.title = target;
  earlier.textContent = `before the changes: ${usual?.headline}`;
  earlier.hidden =
    !runs[0].before || !usual || usual.headline === answers[0].headline || reads === "attention";
  answers.forEach(({ heat, picture, box }, i) => {
    const scale =
      heat && steady(`heat ${view.explain} ${method} ${layer} ${i}`, [0, tileRange(heat, 0)[1]]);
    frames[i].showPicture(picture ?? runs[i].picture);
    frames[i].showOverlay(heat, 0, undefined, scale);
    frames[i].showBoxes([{ box }]);
  });
  setChildren(
    status,
    html("b", { class: "method" }, reads ? `${title} at ${runs[0].layers[layer].label}` : title),
    html(
      "span",
      { class: "line muted" },
      ...(isHeat ? ["0", colourBar(colourMap("inferno"))] : []),
      reads === "attention" ? `${shows}, whatever the class` : shows,
    ),
    allZero &&
      html(
        "p",
        { class: "notice warning" },
        "The map is all zero: nothing here speaks for the target.",
      ),
  );
}

/**
 * Brings the picture and the order of the channels up to date.
 * @param {Run[]} runs @param {number} index @param {() => void} repaint
 * @param {() => boolean} isCurrent
 */
export async function updateExplanation(runs, index, repaint, isCurrent) {
  const method = METHODS[view.by] ?? { title: view.by };
  if (toolsChanged(runs[0].id, index, usual?.layer, view.by, view.layer)) showTools(runs[0], index);
  const say = (/** @type {string} */ text, kind = "muted") =>
    setChildren(status, html("p", { class: kind }, text));
  const clear = () =>
    frames.forEach((frame, i) => {
      frame.showPicture(runs[i].picture);
      frame.showOverlay(undefined, -1);
      frame.showBoxes([]);
    });
  frames.forEach((frame, i) => (frame.run = runs[i]));
  if (subjectChanged(runs.map(({ id }) => id), view.explain, view.by, index)) {
    clear();
    headline.textContent = runs[0].before ? "…" : (usual?.headline ?? "No explanation");
    earlier.hidden = true;
    say(`${method.title}…`);
    rankQuestion.stop();
    ranked = "";
  }
  // The answer and the maps are drawn first, without the next question competing for the processor.
  body.classList.add("stale");
  if (!runs[0].query.frame)
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  if (!isCurrent()) return;
  try {
    const progress = (/** @type {number} */ share) =>
      say(`${method.title}: ${Math.round(100 * share)}%`);
    const answers = await Promise.all(
      runs.map((run, i) => questions[i].ask(explanationQuery(run, i, index, method), progress)),
    );
    if (!isCurrent()) return;
    showAnswers(runs, answers);
  } catch (error) {
    if (!isCurrent()) return;
    clear();
    say(/** @type {Error} */ (error).message, "notice warning");
  }
  body.classList.remove("stale");
  rankChannels(runs[0], index, repaint);
}
