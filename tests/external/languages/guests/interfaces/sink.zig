//! Pushes the node's samples, and sends the news apart.

const accelmon = @import("accelmon");
const c = accelmon.c;
const items = accelmon.items;

export fn plugin_start(description: *c.description_t) bool {
    description.about = c.about("0.1.0", "Uses delivery");
    description.content_type = c.text("text/plain");
    var path = accelmon.view("/samples");
    c.delivery_push_only();
    c.delivery_node_samples();
    c.delivery_main_path(&path);
    return true;
}

fn addLine(lines: *c.wit_list_u8_t, kind: []const u8, words: c.wit_string_t) void {
    var line = accelmon.text("{s} {s}\n", .{ kind, items(words) });
    defer c.wit_string_free(&line);
    for (items(line)) |byte| accelmon.append(lines, byte);
}

export fn plugin_encode(samples: [*]const c.sample_t, count: usize, output: *c.FILE) bool {
    for (samples[0..count]) |sample| {
        if (c.is_node(sample.device)) accelmon.print(output, "node {s}\n", .{items(sample.field.*.name)});
    }
    var news: c.delivery_news_t = undefined;
    c.delivery_take_news(&news);
    defer c.delivery_news_free(&news);
    var lines: c.wit_list_u8_t = .{};
    defer c.wit_list_u8_free(&lines);
    for (items(news.incidents)) |change| addLine(&lines, "incident", change.incident.reason);
    for (items(news.events)) |event| addLine(&lines, "event", event.message);

    var path = accelmon.view("/news");
    var cause: c.wit_string_t = undefined;
    return lines.len == 0 or c.delivery_send_also(&path, &lines, &cause) or accelmon.fail("{s}", .{items(cause)});
}
