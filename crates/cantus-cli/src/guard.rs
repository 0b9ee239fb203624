//! Who may use `cantus serve`.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderName, StatusCode, Uri, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::json;
use subtle::ConstantTimeEq;

const COOKIE: &str = "cantus_token=";

#[derive(Clone)]
pub(crate) struct Guard {
    token: Option<String>,
}

impl Guard {
    pub(crate) fn new(address: IpAddr, token: Option<String>) -> Result<Self> {
        let token = token.map(|token| token.trim().to_owned());
        ensure!(token.as_deref() != Some(""), "CANTUS_TOKEN is empty");
        ensure!(
            address.is_loopback() || token.is_some(),
            "serving on {address} needs a token in CANTUS_TOKEN"
        );
        Ok(Self { token })
    }

    /// What to add to the server's address in a browser.
    pub(crate) fn hint(&self) -> &str {
        if self.token.is_some() { "/?token=YOUR_TOKEN" } else { "" }
    }
}

pub(crate) async fn check(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    match refusal_or_sign_in(&guard, &request) {
        Some(response) => response,
        None => next.run(request).await,
    }
}

fn refusal_or_sign_in(guard: &Guard, request: &Request) -> Option<Response> {
    let text =
        |name: HeaderName| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
    let refuse = |status: StatusCode, why: &str| {
        Some((status, Json(json!({ "error": why }))).into_response())
    };
    let host = text(header::HOST).and_then(|host| host.parse::<Authority>().ok());
    if let Some(origin) = text(header::ORIGIN) {
        let origin = origin.parse::<Uri>().ok().and_then(|uri| uri.into_parts().authority);
        if !origin.is_some_and(|origin| is_loopback(&origin) || Some(origin) == host) {
            return refuse(StatusCode::FORBIDDEN, "another site may not use this server");
        }
    }
    let Some(token) = &guard.token else {
        // A site can point its own name at loopback. A token stops that too, since the site has none.
        return match host.is_some_and(|host| is_loopback(&host)) {
            true => None,
            false => {
                refuse(StatusCode::FORBIDDEN, "the Host must be loopback, unless there is a token")
            }
        };
    };

    let is_token = |given: &[u8]| bool::from(given.ct_eq(token.as_bytes()));
    let is_encoded_token = |given: &str| is_token(&Vec::from_iter(percent_decode_str(given)));
    let query = request.uri().query().and_then(|query| query.strip_prefix("token="));
    if request.uri().path() == "/" && query.is_some_and(is_encoded_token) {
        // A link, such as that to a trace, can carry a cookie and no header.
        let cookie = format!(
            "{COOKIE}{}; Path=/; HttpOnly; SameSite=Lax",
            utf8_percent_encode(token, NON_ALPHANUMERIC)
        );
        return Some(([(header::SET_COOKIE, cookie)], Redirect::to("./")).into_response());
    }
    let bearer = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let mut cookies = text(header::COOKIE).unwrap_or_default().split(';');
    if bearer.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && is_token(given.as_bytes())
    }) || cookies.any(|cookie| cookie.trim().strip_prefix(COOKIE).is_some_and(is_encoded_token))
    {
        return None;
    }
    let refusal = refuse(
        StatusCode::UNAUTHORIZED,
        "send the token as a bearer token, or open /?token=YOUR_TOKEN",
    )?;
    Some(([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response())
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
