use std::sync::Arc;

use cantus_core::memory::MemoryError;
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::pool::invalid;

/// Whose certificate to take.
pub(super) enum Trust {
    /// libpq's `prefer` and `require`, which encrypt and do not check the server.
    Unverified,
    System,
    /// The authorities in this PEM file.
    Roots(String),
}

pub(super) fn connector(trust: Trust) -> Result<MakeRustlsConnect, MemoryError> {
    let unusable = |error: Error| invalid(&format!("TLS cannot be set up: {error}"));
    // Named here, since a program that also links another provider has no default one.
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
    let builder = match trust {
        Trust::Unverified => builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(NoVerification(algorithms))),
        Trust::System => builder.with_platform_verifier().map_err(unusable)?,
        Trust::Roots(path) => {
            let unreadable = |why: String| invalid(&format!("its sslrootcert {path}: {why}"));
            let file = CertificateDer::pem_file_iter(&path);
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(file.map_err(|e| unreadable(e.to_string()))?.flatten());
            if roots.is_empty() {
                return Err(unreadable("it holds no certificate in PEM form".to_owned()));
            }
            builder.with_root_certificates(roots)
        }
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

/// Accepts any certificate, but checks that the server has its private key.
#[derive(Debug)]
struct NoVerification(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for NoVerification {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
