//! The headers that a sink or a sidecar may set.

use anyhow::{Context, ensure};
use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};

/// Headers that only the host may set, since they steer the connection or carry credentials.
const RESERVED_HEADERS: &str = "authorization connection content-length content-security-policy content-type cookie host \
                                keep-alive location refresh set-cookie te trailer transfer-encoding upgrade";
const MAX_HEADERS: usize = 16;
const MAX_HEADER_BYTES: usize = 1024;

/// Checks the headers that a sink or its sidecar asks for.
pub fn header_map<'a>(pairs: impl ExactSizeIterator<Item = (&'a String, &'a String)>) -> anyhow::Result<HeaderMap> {
    check_count(pairs.len())?;
    pairs.map(|(name, value)| Ok((unreserved(header_name(name)?)?, header_value(value)?))).collect()
}

pub fn check_count(count: usize) -> anyhow::Result<()> {
    ensure!(count <= MAX_HEADERS, "there are more than {MAX_HEADERS} headers");
    Ok(())
}

/// The name of a header whose value comes from a credential file, and so may be one that carries credentials.
pub fn secret_header_name(text: &str) -> anyhow::Result<HeaderName> {
    let name = header_name(text)?;
    if name == AUTHORIZATION || name == COOKIE { Ok(name) } else { unreserved(name) }
}

fn header_name(text: &str) -> anyhow::Result<HeaderName> {
    HeaderName::try_from(header_value(text.trim())?.as_bytes()).context("a header's name is not valid")
}

fn unreserved(name: HeaderName) -> anyhow::Result<HeaderName> {
    let reserved =
        RESERVED_HEADERS.split(' ').any(|known| known == name) || name.as_str().starts_with("access-control-");
    ensure!(!reserved, "there is a header {name}, which only the host may set");
    Ok(name)
}

pub fn header_value(text: &str) -> anyhow::Result<HeaderValue> {
    let value = HeaderValue::from_str(text).ok().filter(|value| value.len() <= MAX_HEADER_BYTES && text.is_ascii());
    value.context("there is a header or content type that HTTP cannot carry")
}
