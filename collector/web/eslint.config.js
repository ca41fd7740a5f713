// Run from collector/, so that it also covers the script of the SVG flame graph.
import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import globals from "globals";
import { fileURLToPath } from "node:url";
import typescript from "typescript-eslint";

const MARKUP = "/^(innerHTML|outerHTML|insertAdjacentHTML|dangerouslySetInnerHTML)$/";

export default typescript.config(
  { ignores: ["web/src/schema.d.ts"] },
  js.configs.recommended,
  {
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector: `:matches(Identifier, JSXIdentifier)[name=${MARKUP}]`,
          message: "Names come from workloads, and must stay text.",
        },
      ],
    },
  },
  { files: ["web/*.js"], languageOptions: { globals: globals.node } },
  {
    files: ["export/profile/*.js"],
    languageOptions: { sourceType: "script", globals: globals.browser },
  },
  {
    files: ["web/src/**/*.{ts,tsx}"],
    extends: [typescript.configs.recommendedTypeChecked, hooks.configs["recommended-latest"]],
    languageOptions: {
      parserOptions: {
        projectService: true,
        tsconfigRootDir: fileURLToPath(new URL(".", import.meta.url)),
      },
    },
  },
);
