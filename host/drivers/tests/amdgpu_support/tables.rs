//! Packs `gpu_metrics` tables from lists of members, as a C compiler would, so they share no offsets with the driver.

pub type Values<'a> = &'a [(&'a str, &'a [u64])];

/// The members after the header, as `name:bytes` or `name:bytes:count`.
pub fn members(format: u8, content: u8) -> String {
    let since = |first, members| if content >= first { members } else { "" };
    let only = |version, members| if content == version { members } else { "" };
    let clocks = "gfxclk:2:8 socclk:2:4 vclk:2:4 dclk:2:4 uclk:2";
    let parts = match (format, content) {
        (1, 0) => vec![
            "time:8 edge:2 hotspot:2 _:2:4 busy:2 _:2:2 power:2 energy:4 _:2:7 gfxclk:2 _:2:6 _:4 _:2 lanes:1 speed:1",
        ],
        (1, 1..=3) => vec![
            "edge:2 hotspot:2 _:2:4 busy:2 _:2:2 power:2 energy:8 time:8 _:2:7 gfxclk:2 _:2:6 _:4 _:2 lanes:2 speed:2",
            "_:2 _:4:2 hbm:2:4",
            since(2, "_:8"),
            since(3, "_:2:4 status:8"),
        ],
        (1, _) => vec![
            "hotspot:2 memory_heat:2 vr_heat:2 power:2 busy:2 memory_busy:2",
            if content < 6 { "vcn:2:4" } else { "" },
            only(5, "jpeg:2:32"),
            since(7, "bandwidth:8"),
            "energy:8 time:8",
            if content < 6 { "_:4" } else { "cycles:4 prochot:4 ppt:4 socket_heat:4 _:4 hbm_heat:4" },
            "_:4 lanes:2 speed:2 xgmi_lanes:2 xgmi_speed:2 _:4:2 _:8:2 recoveries:8 replays:8 _:8",
            since(5, "_:4:2"),
            "read:8:8 written:8:8",
            since(7, "up:2:8 _:2"),
            "_:8",
            clocks,
            "_:2",
        ],
        (_, 0) => vec!["time:8 edge:2 _:2:11 busy:2 _:2 power:2 _:2:11 _:2:6 gfxclk:2 _:2:15 _:4 _:2:2"],
        _ => vec![
            "edge:2 _:2:11 busy:2 _:2 time:8 power:2 _:2:11 _:2:6 gfxclk:2 _:2:15 _:4 _:2:4",
            since(2, "status:8"),
            since(3, "_:2:12"),
            since(4, "_:2:2 millivolts:2 _:2:3"),
        ],
    };
    let mut members = parts.join(" ");
    if format == 1 && content >= 6 {
        let (engines, sums) = [(32, 8), (32, 16), (40, 40)][usize::from(content - 6)];
        members.extend((0..8).map(|n| format!(" _:8:0 dies{n}:4:8 jpeg:2:{engines} vcn:2:4 _:8:{sums}")));
        members += " _:4";
    }
    members
}

pub fn push(table: &mut Vec<u8>, width: usize, count: usize, values: &[u64]) {
    (0..count).for_each(|n| table.extend(&values.get(n).unwrap_or(&u64::MAX).to_le_bytes()[..width]));
}

pub fn with_size(mut table: Vec<u8>) -> Vec<u8> {
    let size = (table.len() as u16).to_le_bytes();
    table[..2].copy_from_slice(&size);
    table
}

fn values_of<'a>(values: Values<'a>, name: &str) -> &'a [u64] {
    values.iter().find(|given| given.0 == name).map_or(&[], |given| given.1)
}

pub fn pack(format: u8, content: u8, values: Values) -> Vec<u8> {
    let mut table = vec![0, 0, format, content];
    for member in members(format, content).split_whitespace().chain(["_:8:0"]) {
        let parts: Vec<_> = member.split(':').collect();
        let width = parts[1].parse().unwrap();
        let count = parts.get(2).map_or(1, |count| count.parse().unwrap());
        table.resize(table.len().next_multiple_of(width), 0xff);
        push(&mut table, width, count, values_of(values, parts[0]));
    }
    with_size(table)
}
