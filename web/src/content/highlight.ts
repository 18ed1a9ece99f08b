import hljs from "highlight.js/lib/common";

const LONGEST = 8000;

export function highlight(code: HTMLElement) {
  const [language, text] = [code.className.replace("language-", ""), code.textContent];
  if (text.length > LONGEST || !hljs.getLanguage(language)) return;
  // The highlighter escapes all of the text.
  code.innerHTML = hljs.highlight(text, { language }).value;
}
