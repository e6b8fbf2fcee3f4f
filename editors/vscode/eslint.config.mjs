// It runs from the project's root, so that it also covers the script of the report page.
import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import tseslint from "typescript-eslint";

export default defineConfig(
  { ignores: ["**/out"] },
  js.configs.recommended,
  { files: ["crates/**"], languageOptions: { globals: { document: "readonly", window: "readonly" } } },
  {
    files: ["**/*.ts"],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
);
