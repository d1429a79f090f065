// Part of a page that Opsmith wrote.
// Takes the kernels in turn, and shows what it finds. All text from a spec is set as text.
"use strict";

const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// A data file is a script that calls `deliver`, since a page on a disk cannot fetch.
function fetchData(path) {
    return new Promise((resolve, reject) => {
        window.deliver = resolve;
        const fail = () => reject(new Error(`${path} is missing or damaged`));
        document.head.append(
            Object.assign(document.createElement("script"), {
                src: path,
                onerror: fail,
                onload: fail,
            }),
        );
    });
}

// Imports a module from its text, and the support modules that it imports from theirs.
function importerOf(modules) {
    const urls = {};
    const urlOf = (text) => {
        const linked = text.replace(
            /from "\.\/(_opsmith_\w+\.js)"/g,
            (_, name) => `from "${(urls[name] ??= urlOf(modules[name]))}"`,
        );
        return URL.createObjectURL(new Blob([linked], { type: "text/javascript" }));
    };
    return (text) => import(urlOf(text));
}

// With WebGPU's default limits, but for the size of buffers.
async function openDevice() {
    const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter) {
        return null;
    }
    const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
    const device = await adapter.requestDevice({
        requiredLimits: { maxBufferSize, maxStorageBufferBindingSize },
    });
    const { vendor, architecture, description, isFallbackAdapter } = adapter.info ?? {};
    const name =
        [vendor, architecture, description].filter(Boolean).join(" ") || "an unnamed adapter";
    const isSoftware =
        Boolean(isFallbackAdapter) ||
        /swiftshader|llvmpipe|lavapipe|software|warp|basic render/i.test(name);
    const opened = { device, name, isSoftware, isLost: false };
    device.lost.then(() => (opened.isLost = true));
    return opened;
}

async function check(device, files, imports, onStep) {
    const { loadKernel } = await imports('export * from "./_opsmith_webgpu.js";');
    const stub = await imports(files.module),
        launched = new Set(),
        values = { judged: 0, open: 0 };
    let steering, last;
    const kernel = await loadKernel(
        device,
        stub.SIGNATURE,
        (call) => {
            call.units = steering.units;
            steering.plan((last = call));
        },
        files.wgsl,
    );
    for (const [n, call] of files.cases.entries()) {
        onStep(n / (files.cases.length + 1));
        steering = {
            plan: (call.variant ? await imports(files.forcing[call.variant]) : stub).plan,
            units: call.units,
        };
        try {
            await checkCall(kernel, call, values);
        } catch (error) {
            throw new Error(`With ${call.about}:\n${error.message}`);
        }
        last.launches.forEach(({ entryPoint }) => launched.add(entryPoint.symbol));
    }
    const status = values.judged ? "passed" : "not checked";
    return {
        status,
        cases: files.cases.length,
        values,
        functions_run: launched.size,
        functions: files.functions,
    };
}

async function examine(device, data, imports, onStep) {
    if (data.unsupported) {
        return { status: "unsupported", notes: [data.unsupported] };
    }
    const kernel = await (await imports(data.own.module)).load(device, data.own.wgsl);
    const result = {
        ...(await check(device, data.scaled ?? data.own, imports, onStep)),
        notes: [],
    };
    const { judged, open } = result.values;
    if (data.scaled) {
        result.notes.push(
            "Scaled down: a page cannot hold so large an answer, so the same spec was checked with run-time extents.",
        );
    }
    if (open > (judged + open) / 10) {
        result.notes.push(
            `${Math.round((100 * open) / (judged + open))}% of its values have several right answers, and were not judged.`,
        );
    }
    try {
        result.timing = data.timed && (await timeCall(kernel, data.timed));
    } catch (error) {
        result.notes.push(`Not timed: ${error.message}`);
    }
    return result;
}

function addRow({ name, summary }) {
    const row = byId("row").content.firstElementChild.cloneNode(true);
    row.querySelector(".name").textContent = name;
    row.querySelector(".about").textContent = summary;
    return byId("results").appendChild(row);
}

function show(row, { status, notes = [], timing, cases, functions, functions_run: run }) {
    const part = (selector) => row.querySelector(selector);
    part(".verdict").textContent = row.dataset.state = status;
    part(".counts").textContent = cases
        ? `${counted(cases, "call")}, ${run} of ${counted(functions, "function")}`
        : "";
    part(".note").hidden = !notes.length;
    part(".note td").textContent = notes.join("\n");
    if (timing) {
        const share = timing.copy_seconds / timing.seconds,
            isShort = timing.seconds < 1e-3;
        part(".time").textContent =
            `${Number((timing.seconds * (isShort ? 1e6 : 1e3)).toPrecision(3))} ${isShort ? "µs" : "ms"}`;
        part(".share").hidden = false;
        part(".share meter").value = Number.isFinite(share) ? share : 0;
        part(".share span").textContent =
            `${share < 0.1 ? (share * 100).toPrecision(share < 0.01 ? 1 : 2) : Math.round(share * 100)}%`;
    }
}

function announce(state, headline, detail) {
    byId("summary").dataset.state = state;
    byId("headline").textContent = headline;
    byId("detail").textContent = detail;
}

function offer(report) {
    const href = URL.createObjectURL(
        new Blob([JSON.stringify(report, null, 1)], { type: "application/json" }),
    );
    byId("save").onclick = () =>
        Object.assign(document.createElement("a"), {
            href,
            download: "opsmith-webgpu.json",
        }).click();
    byId("save").disabled = false;
}

function stop(state, headline, detail) {
    byId("progress").hidden = byId("save").hidden = true;
    announce(state, headline, detail);
}

async function main() {
    const { title, version, kernels, modules } = await fetchData("contents.js");
    byId("title").textContent = title;
    let gpu = await openDevice();
    if (!gpu) {
        const why = !isSecureContext
            ? "Browsers offer it only over HTTPS, on localhost, or to a page on your disk."
            : navigator.gpu
              ? "It found no graphics adapter to use. Check that hardware acceleration is on."
              : "Try a current Chrome, Edge, Firefox or Safari.";
        return stop("absent", "This browser has no WebGPU", `Nothing was run. ${why}`);
    }
    const adapter = { name: gpu.name, is_software: gpu.isSoftware };
    const where = gpu.isSoftware
        ? `On ${gpu.name}, which is software and not a GPU.`
        : `On ${gpu.name}.`;
    const rows = kernels.map(addRow),
        imports = importerOf(modules),
        results = [];
    byId("results").hidden = false;
    for (const [n, { name }] of kernels.entries()) {
        const onStep = (share) => (byId("progress").value = (n + share) / kernels.length);
        announce("running", `Running kernel ${n + 1} of ${kernels.length}`, where);
        show(rows[n], { status: "running" });
        gpu = gpu.isLost ? ((await openDevice()) ?? gpu) : gpu;
        const result = await fetchData(`kernels/${name}.js`)
            .then((data) => examine(gpu.device, data, imports, onStep))
            .catch((error) => ({ status: "failed", notes: [error.message] }));
        results.push({ kernel: name, ...result });
        show(rows[n], result);
        onStep(1);
    }
    const count = (wanted) => results.filter(({ status }) => status === wanted).length;
    const [passed, failed] = [count("passed"), count("failed")],
        isSuccess = passed > 0 && !failed && !count("not checked");
    const headline = `${failed || passed} of ${counted(kernels.length, "kernel")} ${failed ? "failed" : "passed"}`;
    announce(failed ? "failed" : isSuccess ? "passed" : "unsure", headline, where);
    offer({
        format: 1,
        version,
        spec: title,
        browser: navigator.userAgent,
        adapter,
        passed: isSuccess,
        results,
    });
}

main().catch((error) => stop("failed", "The page could not run", error.message));
