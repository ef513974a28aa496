//! Reads requests' bodies, and makes responses with the headers that every one of ours has.

use std::time::Duration;

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::StatusCode;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use serde::de::DeserializeOwned;

/// Trusted Types make the browser refuse to turn any string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";
const SLOWEST_BYTES_PER_SECOND: usize = 256 << 10;

pub type Response = hyper::Response<Full<Bytes>>;

/// Sent as plain text.
#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    message: String,
    allowed_methods: Option<&'static str>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), allowed_methods: None }
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    /// The request was understood, and its operation failed.
    pub fn failed(error: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}"))
    }

    pub fn method(allowed: &'static str) -> Self {
        Self { allowed_methods: Some(allowed), ..Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("use {allowed}")) }
    }

    pub fn into_response(self) -> Response {
        let mut response = text(self.message + "\n");
        *response.status_mut() = self.status;
        response.headers_mut().extend(self.allowed_methods.map(|it| (header::ALLOW, HeaderValue::from_static(it))));
        response
    }
}

pub fn respond(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    for (name, value) in [
        ("content-type", content_type),
        ("cache-control", "no-store"),
        ("content-security-policy", POLICY),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub fn text(body: impl Into<Bytes>) -> Response {
    respond("text/plain; charset=utf-8", body)
}

pub fn json(value: &serde_json::Value) -> Response {
    respond("application/json", value.to_string())
}

pub async fn read_json<T: DeserializeOwned>(body: Incoming, limit: usize) -> Result<T, Refusal> {
    let patience = super::PATIENCE + Duration::from_secs((limit / SLOWEST_BYTES_PER_SECOND) as u64);
    let read = tokio::time::timeout(patience, Limited::new(body, limit).collect()).await;
    let read = read.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the request did not arrive in time"))?;
    let bytes = read.map_err(|error| match error.is::<LengthLimitError>() {
        true => Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the request is over {limit} bytes")),
        false => Refusal::new(StatusCode::BAD_REQUEST, error),
    })?;
    serde_json::from_slice(&bytes.to_bytes()).map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))
}
