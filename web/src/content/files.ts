export function dataUrl(blob: Blob) {
  return new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(new Error("The file cannot be read"));
    reader.readAsDataURL(blob);
  });
}

export async function upload(file: File) {
  const url = await dataUrl(file);
  return { name: file.name, data: url.slice(url.indexOf(",") + 1) };
}

/** It loses its type first, since a blob of HTML or SVG that is opened would run in this origin. */
export function save(blob: Blob, name: string) {
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
