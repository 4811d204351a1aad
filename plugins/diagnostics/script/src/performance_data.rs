//! The figures that a Nagios-style check prints after a `|`, such as `'free space'=12%;10;5 time=3ms`.

use accelmon_sdk::diagnostic::Measurement;

const KIB: f64 = 1024.0;

/// The text without the figures, and the figures in base units.
///
/// They follow the first line's `|`, and run from a `|` in any later line to the end.
pub fn split(output: &str) -> (String, Vec<Measurement>) {
    let (first_line, later_lines) = output.split_once('\n').unwrap_or((output, ""));
    let mut texts = Vec::new();
    let mut measurements = Vec::new();
    for part in [first_line, later_lines] {
        match part.split_once('|').and_then(|(text, figures)| Some((text, parse(figures)?))) {
            Some((text, figures)) => {
                texts.push(text.trim());
                measurements.extend(figures);
            }
            None => texts.push(part.trim()),
        }
    }
    (texts.join("\n").trim().into(), measurements)
}

/// `None` if this is ordinary text that happens to follow a `|`.
fn parse(figures: &str) -> Option<Vec<Measurement>> {
    let mut measurements = Vec::new();
    let mut rest = figures.trim();
    let mut has_figure = rest.is_empty();
    while !rest.is_empty() {
        // A label in quotes may hold spaces, and has two quotes for each of its own.
        let (label, after_label) = match rest.strip_prefix('\'') {
            Some(quoted) => quoted.split_once("'=")?,
            None => rest.split_once('=').filter(|(label, _)| !label.contains(char::is_whitespace))?,
        };
        let (item, after_item) = after_label.split_once(char::is_whitespace).unwrap_or((after_label, ""));
        // The value is followed by thresholds. It is `U` if the check could not find it.
        let quantity = item.split(';').next().unwrap_or_default();
        let measured = measurement(label.replace("''", "'"), quantity).filter(|_| !label.is_empty());
        has_figure |= measured.is_some() || quantity == "U";
        measurements.extend(measured);
        rest = after_item.trim_start();
    }
    has_figure.then_some(measurements)
}

fn measurement(name: String, quantity: &str) -> Option<Measurement> {
    let number = quantity.trim_end_matches(|letter: char| !letter.is_ascii_digit() && letter != '.');
    let value: f64 = number.parse().ok()?;
    let (value, unit) = match &quantity[number.len()..] {
        "s" => (value, "seconds"),
        "ms" => (value / 1e3, "seconds"),
        "us" => (value / 1e6, "seconds"),
        "%" => (value / 100.0, "ratio"),
        "B" => (value, "bytes"),
        // The Monitoring Plugins count in powers of 1,024 under either spelling.
        "KB" | "kB" | "KiB" => (value * KIB, "bytes"),
        "MB" | "MiB" => (value * KIB.powi(2), "bytes"),
        "GB" | "GiB" => (value * KIB.powi(3), "bytes"),
        "TB" | "TiB" => (value * KIB.powi(4), "bytes"),
        "c" => (value, ""),
        other => (value, other),
    };
    Some(Measurement { name, value, unit: unit.into() })
}
