import DOMPurify from "dompurify";
import { Marked, type Token, type Tokens } from "marked";

/** Text is read this much at a time, so that no paragraph grows too long to redraw. */
const WINDOW = 4000;

const escaped = (text: string) => text.replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);

const marked = new Marked({
  breaks: true,
  // With no tags, no text is ever taken as raw HTML.
  tokenizer: { tag: () => undefined },
  renderer: {
    html: ({ text }) => escaped(text),
    image: ({ href, text }) => `<a href="${escaped(href)}">Image: ${escaped(text || href)}</a>`,
    checkbox: ({ checked }) => `<span class="tick">${checked ? "☑" : "☐"}</span> `,
  },
});

const TAGS = "p br hr a span em strong del code pre blockquote ul ol li h1 h2 h3 h4 h5 h6 table thead tbody tr th td";

export function draw(tokens: Token[]) {
  const fragment =
    DOMPurify.sanitize(marked.parser(tokens), {
      ALLOWED_TAGS: TAGS.split(" "),
      ALLOWED_ATTR: ["href", "class", "start", "align"],
      RETURN_DOM_FRAGMENT: true,
    }) ?? new DocumentFragment();
  for (const link of fragment.querySelectorAll("a")) {
    if (/^(https?:\/\/|mailto:)/i.test(link.getAttribute("href") ?? ""))
      Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
    else link.removeAttribute("href");
  }
  for (const classed of fragment.querySelectorAll("[class]"))
    if (!/^(tick|language-\S+)$/.test(classed.className)) classed.removeAttribute("class");
  for (const wide of fragment.querySelectorAll<HTMLElement>("pre, table")) wide.tabIndex = 0;
  return fragment;
}

/** Where the first block begins that more text may change. A number after a list may yet be its next item. */
function firstOpen(tokens: Token[]) {
  const before = (end: number) =>
    Math.max(
      0,
      tokens.slice(0, end).findLastIndex(({ type }) => type !== "space"),
    );
  const last = before(tokens.length);
  return tokens[before(last)]?.type === "list" && /^\d+$/.test(tokens[last]?.raw ?? "") ? before(last) : last;
}

/** Where a block that fills the window can be cut in two, or 0. */
function seam(block: Token | undefined, text: string) {
  if (block?.type === "paragraph") return text.lastIndexOf("\n") + 1 || text.lastIndexOf(" ") + 1 || text.length;
  const lastItem = block?.type === "list" && (block as Tokens.List).items.at(-1);
  return lastItem ? text.lastIndexOf(`\n${lastItem.raw.trimEnd()}`) + 1 : 0;
}

/** Splits Markdown into the blocks that more text cannot change, and the open rest, which begins at `length`. */
export function settle(text: string) {
  const settled: Token[] = [];
  let [length, size] = [0, WINDOW];
  for (;;) {
    const part = text.slice(length, length + size);
    const tokens = marked.lexer(part);
    const open = tokens.splice(firstOpen(tokens));
    const whole = tokens.reduce((sum, { raw }) => sum + raw.length, 0);
    if (length + size >= text.length) return { settled: [...settled, ...tokens], open, length: length + whole };
    const taken = whole || seam(open[0], part);
    settled.push(...(whole ? tokens : marked.lexer(part.slice(0, taken))));
    length += taken;
    size = taken ? WINDOW : size * 2;
  }
}
