// Lets Jest import a text file as a string, as esbuild does. See src/text-files.d.ts.
export default { process: (text) => ({ code: `module.exports = ${JSON.stringify(text)};` }) };
