import tseslint from "typescript-eslint";

export default tseslint.config({ ignores: ["out"] }, tseslint.configs.strict, {
  files: ["src/**"],
  extends: [tseslint.configs.strictTypeChecked],
  languageOptions: { parserOptions: { projectService: true } },
});
