//! The pieces of the text exposition format.

use crate::Label;
use accelmon_sdk::FieldKind;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn header(name: &str, kind: FieldKind, help: &str) -> String {
    let kind = if kind == FieldKind::Counter { " counter\n" } else { " gauge\n" };
    ["# HELP ", name, " ", &escape(help, false), "\n# TYPE ", name, kind].concat()
}

/// A label with the comma that goes before it.
pub fn label(name: &str, value: &str) -> String {
    [",", name, "=\"", &escape(value, true), "\""].concat()
}

pub fn labels(pairs: &[Label]) -> String {
    pairs.iter().map(|(name, value)| label(name, value)).collect()
}

/// A metric with the labels and value of each series. Nothing, if it has none.
pub fn push_family(
    page: &mut String,
    name: &str,
    kind: FieldKind,
    help: &str,
    series: impl IntoIterator<Item = (impl AsRef<str>, f64)>,
) {
    for (position, (labels, value)) in series.into_iter().enumerate() {
        if position == 0 {
            page.push_str(&header(name, kind, help));
        }
        match labels.as_ref().trim_start_matches(',') {
            "" => page.extend([name, " "]),
            labels => page.extend([name, "{", labels, "} "]),
        }
        push_value(page, value);
    }
}

/// Ends a line with a finite number.
pub fn push_value(page: &mut String, value: f64) {
    let whole = value as i64;
    if whole as f64 == value && whole != i64::MAX {
        page.push_str(itoa::Buffer::new().format(whole));
    } else {
        page.push_str(zmij::Buffer::new().format_finite(value));
    }
    page.push('\n');
}

fn escape(text: &str, quoted: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\\' => escaped.push_str("\\\\"),
            '\n' => escaped.push_str("\\n"),
            '"' if quoted => escaped.push_str("\\\""),
            other => escaped.push(other),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_label() {
        assert_eq!(label("model", "a\"} 1\n\\b"), r#",model="a\"} 1\n\\b""#);
    }

    #[test]
    fn numbers_read_back_exactly() {
        for value in [0.0, -3.0, 0.1, 1.7e9, 9.223372036854776e18, 1e300, 5e-324] {
            let mut line = String::new();
            push_value(&mut line, value);
            assert_eq!(line.trim_end().parse::<f64>(), Ok(value));
        }
    }
}
