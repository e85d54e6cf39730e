// `import script from "./start.sh" with { type: "text" }` gives the file's content. esbuild puts it in the bundle, and
// test/support/text-transform.js does the same for Jest.

declare module "*.sh" {
  const text: string;
  export default text;
}

declare module "*.py" {
  const text: string;
  export default text;
}

declare module "*.mustache" {
  const text: string;
  export default text;
}

declare module "*.txt" {
  const text: string;
  export default text;
}
