//! Mutual TLS. A development server has none, so a proxy stands in front of it.

use std::{fs, process::Command, sync::Arc};

use anyhow::Result;
use cantus_temporal::{Client, TemporalErrorKind};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::WebPkiClientVerifier,
    },
};

use crate::support::{Obedient, Site, agent, double};

const NAME: &str = "temporal.test";

/// A certificate that is its own authority, and its key, both in PEM.
struct Identity {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Identity {
    fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let certify = format!(
            "req -x509 -quiet -noenc -keyout key -out certificate \
             -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={NAME} \
             -addext subjectAltName=DNS:{NAME} -addext basicConstraints=CA:FALSE"
        );
        let openssl = xtask::conda_install("openssl", &["openssl"])?.join("openssl");
        xtask::run(Command::new(openssl).current_dir(&folder).args(certify.split(' ')))?;
        let read = |name| fs::read(folder.path().join(name));
        Ok(Self { certificate: read("certificate")?, key: read("key")? })
    }
}

/// The address of a proxy to `target`, which shows `own` and admits only `client`.
async fn proxy(target: String, own: &Identity, client: &Identity) -> Result<String> {
    let mut clients = RootCertStore::empty();
    clients.add(CertificateDer::from_pem_slice(&client.certificate)?)?;
    let chain = vec![CertificateDer::from_pem_slice(&own.certificate)?];
    let provider = Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), provider.clone());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier.build()?)
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(&own.key)?)?;
    config.alpn_protocols = vec![b"h2".into()];
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?.to_string();
    tokio::spawn(async move {
        while let Ok((outer, _)) = listener.accept().await {
            let (accepting, inner) = (acceptor.accept(outer), TcpStream::connect(target.clone()));
            tokio::spawn(async {
                tokio::io::copy_bidirectional(&mut accepting.await?, &mut inner.await?).await
            });
        }
    });
    Ok(address)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn a_run_goes_over_mutual_tls_and_strangers_are_refused() -> Result<()> {
    let mut site = Site::new().await?;
    let (server, ours, stranger) = (Identity::new()?, Identity::new()?, Identity::new()?);
    let address = proxy(site.server.address().to_owned(), &server, &ours).await?;
    let connect = |name, trusted: &Identity, shown: &Identity| {
        Client::builder(&address)
            .server_name(name)
            .root_certificate(&*trusted.certificate)
            .client_certificate(&*shown.certificate, &*shown.key)
            .connect()
    };

    site.client = connect(NAME, &server, &ours).await?;
    site.serve(agent(Obedient, [double()]).build());
    assert_eq!(site.run(r#"double {"n":4}"#).await?.answer(), Some("8"));

    for (name, trusted, shown) in
        [("other.test", &server, &ours), (NAME, &stranger, &ours), (NAME, &server, &stranger)]
    {
        let error = connect(name, trusted, shown).await.unwrap_err();
        assert_eq!(error.kind(), TemporalErrorKind::Unavailable, "{error}");
        assert!(error.to_string().contains(&format!("https://{address}")), "{error}");
    }
    Ok(())
}
