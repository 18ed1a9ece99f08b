import DOMPurify from "dompurify";
import { Marked, type Token } from "marked";

/** Text is read this much at a time, so that no paragraph grows too long to redraw. */
const WINDOW = 4000;

const escaped = (text: string) => text.replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);

const marked = new Marked({
  breaks: true,
  renderer: {
    html: ({ text }) => escaped(text),
    image: ({ href, text }) => `<a href="${escaped(href)}">Image: ${escaped(text || href)}</a>`,
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

const TAGS = "p br hr a em strong del code pre blockquote ul ol li h1 h2 h3 h4 h5 h6 table thead tbody tr th td";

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
  for (const wide of fragment.querySelectorAll<HTMLElement>("pre, table")) wide.tabIndex = 0;
  return fragment;
}

/** Splits Markdown into the blocks that more text cannot change, and the open rest, which begins at `length`. */
export function settle(text: string) {
  const settled: Token[] = [];
  let [length, size] = [0, WINDOW];
  for (;;) {
    const part = text.slice(length, length + size);
    const tokens = marked.lexer(part);
    const last = Math.max(
      0,
      tokens.findLastIndex(({ type }) => type !== "space"),
    );
    const open = tokens.splice(last);
    const taken = tokens.reduce((sum, { raw }) => sum + raw.length, 0);
    const isAll = length + size >= text.length;
    settled.push(...tokens);
    length += taken;
    if (isAll) return { settled, open, length };
    if (taken) {
      size = WINDOW;
    } else if (open[0]?.type === "paragraph") {
      const cut = part.lastIndexOf("\n") + 1 || part.lastIndexOf(" ") + 1 || part.length;
      settled.push(...marked.lexer(part.slice(0, cut)));
      length += cut;
    } else {
      size *= 2;
    }
  }
}
