//! Addresses, keys and TLS, against listeners on loopback.

use anyhow::Result;
use cantus_temporal::{Client, TemporalErrorKind};
use tokio::{io::AsyncReadExt, net::TcpListener};

const KEY: &str = "tk-4f9a7c";

#[tokio::test]
async fn the_key_is_sent_and_never_shown() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let builder =
        Client::builder(format!("http://{}", listener.local_addr()?)).api_key(format!("{KEY}\r\n"));
    assert!(!format!("{builder:?}").contains(KEY));
    let server = tokio::spawn(async move {
        let mut connection = h2::server::handshake(listener.accept().await?.0).await?;
        let (request, mut respond) = connection.accept().await.unwrap()?;
        let refusal = http::Response::builder().header("content-type", "application/grpc");
        let refusal = refusal.header("grpc-status", "16").header("grpc-message", "unknown%20key");
        respond.send_response(refusal.body(())?, true)?;
        tokio::spawn(async move { connection.accept().await.is_some() });
        anyhow::Ok(request)
    });
    let error = builder.connect().await.unwrap_err();
    assert_eq!(server.await??.headers()["authorization"], format!("Bearer {KEY}"));
    assert_eq!(error.kind(), TemporalErrorKind::Authentication);
    assert!(error.to_string().ends_with("unknown key"), "{error}");
    assert!(!format!("{error:?}").contains(KEY));
    Ok(())
}

#[tokio::test]
async fn a_key_turns_tls_on() -> Result<()> {
    const TLS_HANDSHAKE: u8 = 22;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?.to_string();
    let server = tokio::spawn(async move { listener.accept().await?.0.read_u8().await });
    let error = Client::builder(&address).api_key(KEY).connect().await.unwrap_err();
    assert_eq!(server.await??, TLS_HANDSHAKE);
    assert_eq!(error.kind(), TemporalErrorKind::Unavailable);
    assert!(error.to_string().contains(&format!("https://{address}")), "{error}");
    Ok(())
}

#[tokio::test]
async fn wrong_settings_are_refused_by_name() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let cases = [
        (Client::builder(""), "empty host"),
        (Client::builder("127.0.0.1:port"), "invalid port"),
        (Client::builder(format!("grpc://{address}")), "scheme"),
        (Client::builder(format!("https://me:{KEY}@{address}")), "api_key"),
        (Client::builder(format!("http://{address}")).root_certificate(""), "need `https`"),
        (Client::builder(address.to_string()).api_key(format!("{KEY}\u{200b}")), "API key"),
        (Client::builder(address.to_string()).api_key(" "), "API key"),
    ];
    for (builder, fault) in cases {
        let error = builder.connect().await.unwrap_err();
        assert_eq!(error.kind(), TemporalErrorKind::Invalid);
        assert!(
            error.to_string().contains(fault) && !format!("{error:?}").contains(KEY),
            "{error}"
        );
    }
    Ok(())
}
