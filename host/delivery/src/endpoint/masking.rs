//! Takes secrets out of a reply. Servers repeat a request in their errors, often escaped for JSON, HTML or a URL.

use std::cmp::Reverse;

const HIDDEN: &[u8] = b"(hidden)";
/// An escape starts with one of these.
const ESCAPE_STARTS: &[u8] = b"%\\&+";

pub struct Mask<'a> {
    /// The longest comes first, since one secret may begin with another.
    secrets: Vec<Secret<'a>>,
}

struct Secret<'a> {
    text: &'a [u8],
    characters: Vec<Spellings>,
}

/// The ways to write one character.
struct Spellings {
    plain: String,
    escapes: Vec<String>,
}

impl<'a> Mask<'a> {
    pub fn new(secrets: &'a [String]) -> Self {
        // A server may repeat Base64 without its padding.
        let texts = secrets.iter().flat_map(|secret| [secret, secret.trim_end_matches('=')]);
        let mut secrets: Vec<_> = texts.filter(|text| !text.is_empty()).map(Secret::new).collect();
        secrets.sort_by_key(|secret| Reverse(secret.text.len()));
        secrets.dedup_by_key(|secret| secret.text);
        Self { secrets }
    }

    pub fn apply(&self, mut rest: &[u8]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(rest.len());
        while let Some((&byte, after)) = rest.split_first() {
            if let Some(after_secret) = self.secrets.iter().find_map(|secret| secret.strip_from(rest)) {
                masked.extend_from_slice(HIDDEN);
                rest = after_secret;
            } else {
                masked.push(byte);
                rest = after;
            }
        }
        masked
    }
}

impl<'a> Secret<'a> {
    fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), characters: text.chars().map(Spellings::of).collect() }
    }

    /// What follows the secret, if `reply` starts with it.
    fn strip_from<'r>(&self, reply: &'r [u8]) -> Option<&'r [u8]> {
        // The plain form goes first, since the secret may itself hold what looks like an escape.
        let escaped = || self.characters.iter().try_fold(reply, |rest, character| character.strip_from(rest));
        reply.strip_prefix(self.text).or_else(escaped)
    }
}

impl Spellings {
    fn of(character: char) -> Self {
        let plain = character.to_string();
        let code = u32::from(character);
        let mut escapes = vec![
            plain.bytes().map(|byte| format!("%{byte:02x}")).collect(),
            character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
            format!("&#{code};"),
            format!("&#{code:03};"),
            format!("&#x{code:x};"),
        ];
        let names: &[&str] = match character {
            '"' => &["\\\"", "&quot;"],
            '\'' => &["\\'", "&apos;"],
            '\\' => &["\\\\"],
            '/' => &["\\/"],
            '&' => &["&amp;"],
            '<' => &["&lt;"],
            '>' => &["&gt;"],
            ' ' => &["+"],
            _ => &[],
        };
        escapes.extend(names.iter().map(|&name| name.into()));
        Self { plain, escapes }
    }

    fn strip_from<'r>(&self, reply: &'r [u8]) -> Option<&'r [u8]> {
        if ESCAPE_STARTS.contains(reply.first()?) {
            for escape in &self.escapes {
                if reply.get(..escape.len()).is_some_and(|start| start.eq_ignore_ascii_case(escape.as_bytes())) {
                    return Some(&reply[escape.len()..]);
                }
            }
        }
        reply.strip_prefix(self.plain.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_escaped() {
        let secrets = ["a/b\"&é=".into(), "x%25\\\\y".into()];
        let mask = Mask::new(&secrets);
        for echo in
            ["a/b\"&é=", "a/b\"&é", r#"a\/b\"\u0026\u00E9="#, "a%2Fb%22%26%c3%a9%3D", "a&#x2F;b&quot;&amp;&#233;="]
        {
            assert_eq!(mask.apply(format!("<{echo}> a/b").as_bytes()), b"<(hidden)> a/b", "{echo}");
        }
        assert_eq!(mask.apply(br"x%25\\y x%2525%5C%5Cy"), b"(hidden) (hidden)");
    }
}
