//! The headers whose values come from credential files.

use super::headers::{check_count, secret_header_name};
use super::{KeyReader, MIN_SECRET_PART_BYTES};
use crate::credential::Credential;
use crate::keys::HeaderFile;
use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};

pub struct SecretHeader {
    pub name: HeaderName,
    form: Form,
    file: Credential,
}

enum Form {
    /// The file's text follows this, which may be empty.
    Prefixed(String),
    /// The file holds this user's password.
    Basic(String),
}

pub(super) fn secret_headers(reader: &KeyReader) -> anyhow::Result<Vec<SecretHeader>> {
    let place = || format!("{}.header_files", reader.table);
    check_count(reader.keys.header_files.len()).with_context(place)?;
    let mut headers = Vec::from_iter(login_header(reader)?);
    for (name, source) in &reader.keys.header_files {
        let name = secret_header_name(name).with_context(place)?;
        ensure!(headers.iter().all(|other| other.name != name), "{}: another key sets the same header", place());
        let (prefix, file) = match source {
            HeaderFile::Whole(file) => ("", file),
            HeaderFile::Prefixed { prefix, file } => (prefix.trim(), file),
        };
        // A word such as `Splunk` is followed by a space, and `token=` is not.
        let space = if prefix.ends_with(char::is_alphanumeric) { " " } else { "" };
        let form = Form::Prefixed(format!("{prefix}{space}"));
        let header = SecretHeader { name, form, file: reader.credential("header_files", file)? };
        header.read(&mut Vec::new()).with_context(place)?;
        headers.push(header);
    }
    Ok(headers)
}

fn login_header(reader: &KeyReader) -> anyhow::Result<Option<SecretHeader>> {
    let keys = reader.keys;
    let (form, file) = match (&keys.bearer_token_file, &keys.username, &keys.password_file) {
        (None, None, None) => return Ok(None),
        (Some(token), None, None) => (Form::Prefixed("Bearer ".into()), reader.credential("bearer_token_file", token)?),
        (None, Some(user), Some(password)) => {
            (Form::Basic(user.clone()), reader.credential("password_file", password)?)
        }
        _ => bail!("[{}] takes either bearer_token_file, or both username and password_file", reader.table),
    };
    Ok(Some(SecretHeader { name: AUTHORIZATION, form, file }))
}

impl SecretHeader {
    /// Adds to `secrets` each form in which a server could repeat the value.
    pub fn read(&self, secrets: &mut Vec<String>) -> anyhow::Result<HeaderValue> {
        let secret = self.file.read()?;
        let text = match &self.form {
            Form::Prefixed(prefix) => {
                // The file may hold a scheme too, as in `Splunk TOKEN`, or several cookies, and a server may repeat one part.
                let parts = secret.split([' ', ';', ',', '=', '"']).filter(|part| part.len() >= MIN_SECRET_PART_BYTES);
                secrets.extend(parts.map(String::from));
                format!("{prefix}{secret}")
            }
            Form::Basic(user) => {
                let token = basic_token(user, &secret);
                secrets.push(token.clone());
                format!("Basic {token}")
            }
        };
        secrets.push(secret);
        let mut value = HeaderValue::try_from(text).context("the token has more than one line")?;
        value.set_sensitive(true);
        Ok(value)
    }
}

pub fn basic_token(user: &str, password: &str) -> String {
    BASE64_STANDARD.encode(format!("{user}:{password}"))
}
