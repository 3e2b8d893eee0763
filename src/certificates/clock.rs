//! Reads the API server's clock. The API server verifies the certificates, so validity is computed from its time
//! and not the node's.

use axum::http::{Request, header};
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use kube::Client;

/// The local time is used if it is within this duration of the `Date` header, which has a resolution of one second
/// and includes network latency.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(30);

pub async fn get_api_server_time(client: &Client) -> kube::Result<Timestamp> {
    // A 401 or 403 response also has a `Date` header, so the request needs no permission.
    let request = Request::get("/version").body(Vec::new().into()).map_err(kube::Error::HttpError)?;
    let (response, local_time) = (client.send(request).await?, Timestamp::now());
    let server_time = response
        .headers()
        .get(header::DATE)
        .and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
    Ok(server_time
        .filter(|server_time| server_time.duration_since(local_time).abs() > MAX_CLOCK_SKEW)
        .unwrap_or(local_time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn prefers_api_server_time_on_clock_skew() {
        let server = axum::Router::new().fallback(async || [(header::DATE, "Sat, 01 Jan 2000 12:00:00 GMT")]);
        assert_eq!(
            get_api_server_time(&Client::new(server, "default")).await.unwrap().to_string(),
            "2000-01-01T12:00:00Z"
        );
    }
}
