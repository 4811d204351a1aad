//! Uses each interface of a diagnostic's world, and says what it got.

const accelmon = @import("accelmon");
const c = accelmon.c;
const items = accelmon.items;
const view = accelmon.view;

var cause: c.wit_string_t = .{};

fn refused(message: c.wit_string_t) bool {
    return accelmon.fail("{s}", .{items(message)});
}

export fn plugin_start(description: *c.description_t) bool {
    description.about = c.about("0.1.0", "Uses every interface");
    description.scope = c.EXPORTS_DIAGNOSTIC_SCOPE_NODE;
    c.health_schedule(1);
    return true;
}

fn useHardware(outcome: *c.outcome_t) bool {
    var ratios: c.clocks_ratios_t = undefined;
    if (!c.clocks_set_mode(0, c.CLOCKS_MODE_QUERY, &ratios, &cause)) return refused(cause);

    var failure: c.compute_compute_error_t = undefined;
    var profiler: c.counters_own_profiler_t = undefined;
    var properties: c.counters_properties_t = undefined;
    if (!c.counters_open(0, &profiler, &failure)) return refused(failure.message);
    c.counters_method_profiler_describe(c.counters_borrow_profiler(profiler), &properties);

    var session: c.compute_own_session_t = undefined;
    var capabilities: c.compute_capabilities_t = undefined;
    if (!c.compute_open(1, &session, &failure)) return refused(failure.message);
    c.compute_method_session_describe(c.compute_borrow_session(session), &capabilities);

    var runtime: c.ascend_own_runtime_t = undefined;
    var fault: c.ascend_fault_t = undefined;
    if (c.ascend_static_runtime_open(2, &runtime, &fault)) return accelmon.fail("a GPU has Ascend's runtime", .{});
    const found = .{ items(properties.provider), items(capabilities.runtime), items(fault.message) };
    return c.conclude(outcome, c.PASS, accelmon.text("counters {s}; compute {s}; ascend {s}", found));
}

fn reportKernelLines() bool {
    var lines: c.kernel_log_list_line_t = undefined;
    if (!c.kernel_log_read(&lines, &cause)) return refused(cause);
    for (items(lines)) |line| {
        var event: c.kernel_log_new_event_t = .{
            .line = line.id,
            .kind = view("nic"),
            .fault = c.EVENTS_FAULT_CLASS_NOTICE,
            .message = line.text,
        };
        if (!c.kernel_log_report(&event, &cause)) return refused(cause);
    }
    return true;
}

fn logTheNode() bool {
    var key = view("host");
    var hostname: c.wit_string_t = undefined;
    var saved: c.wit_option_string_t = undefined;
    c.daemon_hostname(&hostname);
    if (!c.state_set(&key, &hostname, &cause) or !c.state_get(&key, &saved, &cause)) return refused(cause);
    var kinds: c.events_list_event_count_t = undefined;
    c.events_counts(&kinds);
    var open: c.incidents_list_incident_t = undefined;
    c.incidents_current(&open);
    var owners: c.owners_list_owner_t = undefined;
    c.owners_current(&owners);
    const found = .{ items(saved.val), kinds.len, open.len, owners.len };
    var line = accelmon.text("{s} has {d} kinds, {d} open, {d} owners", found);
    c.log_write(c.LOG_LEVEL_INFO, &line);
    return true;
}

fn reachOut(outcome: *c.outcome_t) bool {
    var folder = view("/sys/site");
    var path = view("/sys/site/rack");
    var names: c.wit_list_string_t = undefined;
    var contents: c.wit_list_u8_t = undefined;
    if (!c.files_entries(&folder, &names, &cause) or !c.files_read(&path, &contents, &cause)) return refused(cause);

    var command = view("shout");
    var input = accelmon.bytes("quiet");
    var output: c.commands_output_t = undefined;
    if (!c.commands_run(&command, &input, &output, &cause)) return refused(cause);

    var endpoint = view("bmc");
    var request: c.endpoints_request_t = .{
        .method = view("POST"),
        .path = view("/power"),
        .content_type = view("text/plain"),
        .body = accelmon.bytes("on"),
    };
    var response: c.endpoints_response_t = undefined;
    if (!c.endpoints_send(&endpoint, &request, &response, &cause)) return refused(cause);
    const found = .{ items(items(names)[0]), items(contents), items(output.stdout_), response.status };
    return c.conclude(outcome, c.PASS, accelmon.text("file {s} {s}; command {s}; endpoint {d}", found));
}

export fn plugin_run(run: *const c.run_t, outcome: *c.outcome_t) bool {
    if (run.level == 2) return useHardware(outcome);
    var half = view("half");
    c.progress_report(0.5, &half);
    if (!c.health_refresh_readings(&cause)) return refused(cause);
    var odd: c.outcome_t = .{ .verdict = c.WARN, .reason = c.text("the odd one") };
    c.measured(&odd, "gap", 7, "watts");
    return reportKernelLines() and c.judge_device(1, &odd, false) and logTheNode() and reachOut(outcome);
}
