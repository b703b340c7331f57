//! Splits and joins the MIME document that cloud-init and nodeadm read.

use base64::Engine;
use mailparse::body::Body;
use serde_json::Value;

use super::UserDataError;

pub const NODE_CONFIG: &str = "application/node.eks.aws";

#[derive(Clone, Debug)]
pub struct Part {
    pub content_type: String,
    /// Headers that say how to treat the body, such as cloud-init's `Merge-Type`.
    headers: Vec<String>,
    /// The body as it was written, in its transfer encoding.
    raw: String,
    /// The body, decoded.
    pub text: String,
}

impl Part {
    pub fn new(content_type: &str, text: String) -> Self {
        let headers = vec![format!("Content-Type: {content_type}")];
        Self { content_type: content_type.to_owned(), headers, raw: text.clone(), text }
    }

    /// cloud-init's MIME parser garbles other characters unless they have a transfer encoding.
    /// nodeadm's does not.
    pub fn in_ascii(&self) -> Self {
        let mut part = self.clone();
        if !self.raw.is_ascii() && self.content_type != NODE_CONFIG {
            part.headers.retain(|header| !header.to_lowercase().starts_with("content-transfer-encoding:"));
            part.headers.push("Content-Transfer-Encoding: base64".to_owned());
            part.raw = base64::engine::general_purpose::STANDARD.encode(&self.text);
        }
        part
    }
}

/// As loosely as nodeadm reads it: of a repeated key the last counts, and later documents do not.
pub(super) fn first_document(text: &str) -> Result<Value, UserDataError> {
    let options = serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
    let first = serde_saphyr::read_with_options(&mut text.as_bytes(), options).next();
    first.unwrap_or(Ok(Value::Null)).map_err(|error| UserDataError::malformed(error.without_snippet()))
}

/// The parts of a MIME document, or else the one part that a bare script or NodeConfig is.
pub fn split(text: &str) -> Result<Vec<Part>, UserDataError> {
    // A file from Windows would make a script's first line name no interpreter.
    let text = text.trim_start_matches('\u{feff}').trim_start().replace("\r\n", "\n");
    let text = text.as_str();
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let start = text.chars().take(13).collect::<String>().to_lowercase();
    if start != "mime-version:" && start != "content-type:" {
        let content_type = if text.starts_with("#cloud-config") {
            "text/cloud-config"
        } else if !text.starts_with("#!") && first_document(text).is_ok_and(|value| value.is_object()) {
            NODE_CONFIG
        } else {
            "text/x-shellscript"
        };
        return Ok(vec![Part::new(content_type, text.to_owned())]);
    }
    let document = mailparse::parse_mail(text.as_bytes()).map_err(UserDataError::malformed)?;
    let mut parts = Vec::new();
    for part in document.parts().filter(|part| part.subparts.is_empty()) {
        if part.ctype.mimetype.starts_with("multipart/") {
            return Err(UserDataError::Malformed("no part starts with the boundary that its header names".to_owned()));
        }
        let raw = match part.get_body_encoded() {
            Body::Base64(body) | Body::QuotedPrintable(body) => body.get_raw(),
            Body::SevenBit(body) | Body::EightBit(body) => body.get_raw(),
            Body::Binary(body) => body.get_raw(),
        };
        // A document that ends with its boundary, and no closing dashes, has nothing after it.
        if part.headers.is_empty() && raw.trim_ascii().is_empty() {
            continue;
        }
        parts.push(Part {
            content_type: part.ctype.mimetype.clone(),
            headers: part
                .headers
                .iter()
                .map(|header| format!("{}: {}", header.get_key(), String::from_utf8_lossy(header.get_value_raw())))
                .collect(),
            raw: String::from_utf8_lossy(raw).into_owned(),
            text: String::from_utf8_lossy(&part.get_body_raw().map_err(UserDataError::malformed)?).into_owned(),
        });
    }
    Ok(parts)
}

pub fn join(parts: &[Part]) -> String {
    // The same parts must give the same document, or a repeated launch would not be recognised.
    let mut boundary = "tenon-boundary".to_owned();
    while parts.iter().any(|part| part.raw.contains(&boundary)) {
        boundary.push('x');
    }
    let mut text = format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n\n");
    for part in parts {
        text += &format!("--{boundary}\n{}\n\n{}\n", part.headers.join("\n"), part.raw);
    }
    text + &format!("--{boundary}--\n")
}
