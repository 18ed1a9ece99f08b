import { defineConfig } from "vite";

export default defineConfig({
  build: {
    outDir: "../crates/web/bundle",
    emptyOutDir: true,
    modulePreload: false,
    license: { fileName: "licenses.txt" },
    rolldownOptions: {
      input: { app: "index.html", sw: "worker/sw.ts", capture: "worker/capture.ts" },
      output: { entryFileNames: "[name].js", chunkFileNames: "[name].js", assetFileNames: "[name][extname]" },
    },
  },
});
