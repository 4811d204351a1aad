// What the page reads of the API's answers. Only the type checker loads this file.

/**
 * @typedef {"pass" | "warn" | "fail" | "skip" | "error"} Verdict
 *
 * @typedef {Partial<Record<"job" | "user" | "partition" | "pod" | "namespace" | "container", string>>} Owner
 * @typedef {{pid: number, memory: number | null, name?: string, user?: string}} Process
 *
 * @typedef {object} Device
 * @property {number} index
 * @property {string} id
 * @property {string} model
 * @property {string} driver
 * @property {string | null} pci_address
 * @property {number | null} parent
 * @property {boolean} simulated
 * @property {string} state
 * @property {string | null} reason
 * @property {Process[] | null} processes
 * @property {Owner[]} owners
 *
 * @typedef {object} Readings
 * @property {string} id
 * @property {string} state
 * @property {Record<string, {value: number} | undefined>} values
 * @property {Record<string, string | undefined>} absent
 *
 * @typedef {{unit: string, value?: number, absent?: string}} NodeValue
 * @typedef {{time: number, devices: Readings[], node?: Record<string, NodeValue>}} Latest
 * @typedef {{times: number[], values: number[]}} History
 *
 * @typedef {{device: number | null, reason: string, action: string | null}} Trouble
 * @typedef {Trouble & {id: number, check: string, device_id: string | null, severity: Verdict, opened: number}} Incident
 * @typedef {Trouble & {test: string, verdict: Verdict}} Result
 * @typedef {{checked: string[], skipped: string[], unchecked: string[]}} Coverage
 * @typedef {{verdict: Verdict, devices: Verdict[], coverage: Coverage, incidents: Incident[], checks: Result[]}} Health
 * @typedef {{id: number, started: number, seconds: number, finished: boolean, verdict: Verdict, results: Result[]}} Run
 *
 * @typedef {{id: string, running: boolean, started: number, seconds: number, device_indexes: number[]}} Job
 *
 * @typedef {object} Plugin
 * @property {string} name
 * @property {string} state
 * @property {string | null} summary
 * @property {boolean} serving
 * @property {boolean} fallback
 * @property {string | null} load_error
 * @property {string | null} call_error
 * @property {{failing: boolean, last_error: string | null} | null} delivery
 *
 * @typedef {{plugins: Plugin[], folder_error: string | null}} PluginList
 * @typedef {{sections: {name: string, findings: {level: string, message: string, advice: string | null}[]}[]}} Doctor
 *
 * @typedef {object} Overview What changes slowly.
 * @property {Device[]} devices
 * @property {Health} health
 * @property {Job[]} jobs
 * @property {PluginList} plugins
 * @property {Run | Error | null} run The last one. It comes from the disk, which may fail while all else works.
 * @property {Doctor | null} doctor Only on a node without devices.
 *
 * @typedef {Overview & {time: number, node: Record<string, NodeValue>, readings: Map<string, Readings>}} Snapshot
 */

export {};
