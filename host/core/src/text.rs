//! Keeps text from plugins, users and hardware to a bounded size, and from acting on a terminal.

/// At most `max` bytes of `text`, with a mark if it was cut.
pub fn clip(text: &str, max: usize) -> String {
    if text.len() <= max { text.into() } else { format!("{}...", &text[..text.floor_char_boundary(max - 3)]) }
}

/// One line in which control characters, and those that reorder text, are spelled out.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if acts_on_terminal(character) {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// Whether a character is a control, or reorders the text around it.
pub fn acts_on_terminal(character: char) -> bool {
    let is_mark = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}');
    character.is_control() || is_mark || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text of a file that holds a token or a password, without the byte order mark and line end that editors add.
pub fn trim_secret(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}
