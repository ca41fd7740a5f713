// Runs the trace processor of the Perfetto UI in the folder named by the first argument. It is
// built for a browser's worker, so this stands in for one, with its messages on stdin and stdout.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const folder = process.argv[2];

class XMLHttpRequest {
  open(_method, file) {
    this.response = fs.readFileSync(path.join(folder, path.basename(file)));
  }
  send() {}
}

const worker = {
  XMLHttpRequest,
  WorkerGlobalScope: class {},
  location: { href: "http://localhost/engine_bundle.js" },
  console: { log: console.error, warn: console.error, error: console.error },
  crypto: require("crypto").webcrypto,
  TextDecoder,
  performance,
  setTimeout,
};
worker.self = worker;
vm.createContext(worker);
vm.runInContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

const port = { postMessage: (data) => process.stdout.write(data) };
const Bytes = vm.runInContext("Uint8Array", worker);
worker.onmessage({ data: port });
process.stdin.on("data", (data) => port.onmessage({ data: new Bytes(data) }));
