// Keeps buffers from functions that are interpreted or optimised. For each size it prints the stack that V8 itself sees.
const kept = [];
Error.stackTraceLimit = 100;
Error.prepareStackTrace = (_, calls) => calls.map((call) => call.getFunctionName() ?? "<anonymous>");

function keep(size, tells) {
    if (tells) console.log(JSON.stringify([size, new Error().stack]));
    kept.push(Buffer.allocUnsafeSlow(size));
}

function recurse(depth) {
    if (depth) recurse(depth - 1);
    else keep(7001, true);
}

function hot(tells) {
    keep(7002, tells);
}

function main() {
    recurse(5);
    for (let i = 0; i < 5000; i++) hot(i === 4999);
}

setTimeout(function later() { keep(7003, true); });
main();
