// Runs the WebAssembly build of Perfetto's trace processor, which expects a browser's worker.
// usage: node perfetto_engine.js DIRECTORY < requests > replies
const fs = require("fs");

process.chdir(process.argv[2]);
const scope = { location: { href: "" } };
class XMLHttpRequest {
	open(_, name) {
		this.response = new Uint8Array(fs.readFileSync(name)).buffer;
	}
	send() {}
}
const names = { self: scope, WorkerGlobalScope: class {}, process: undefined, XMLHttpRequest };
new Function(...Object.keys(names), fs.readFileSync("engine_bundle.js", "utf8"))(...Object.values(names));

const port = { postMessage: (reply) => process.stdout.write(reply) };
scope.onmessage({ data: port });
process.once("beforeExit", () => port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) }));
