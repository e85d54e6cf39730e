// Preloaded into the processes of a test's project. Pulumi's SDK loads a whole compiler and npm's installer in order to
// serialise closures, which is half of its start-up. This puts them off until they are used.
const Module = process.getBuiltinModule("node:module");

const PUT_OFF = ["typescript", "@npmcli/arborist"];
const load = Module.prototype.require;

Module.prototype.require = function (name) {
  if (!PUT_OFF.includes(name) || !this.filename?.includes("/@pulumi/pulumi/")) return load.call(this, name);
  return new Proxy({}, { get: (_, key) => key === "__esModule" || load.call(this, name)[key] });
};
