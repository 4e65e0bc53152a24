//! The client's side of SASL: PLAIN (RFC 4616) and SCRAM (RFC 5802).

use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::{Digest, Sha256, Sha512};

use crate::Failure;

/// Kafka's brokers store 4,096 to 16,384. Fewer would make the password cheap to guess from the proof.
const SCRAM_ROUNDS: RangeInclusive<u32> = 4096..=100_000;

#[derive(Clone, Copy, Deserialize)]
pub enum Mechanism {
    #[serde(rename = "PLAIN", alias = "plain")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256", alias = "scram-sha-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512", alias = "scram-sha-512")]
    ScramSha512,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Mechanism::Plain => "PLAIN",
            Mechanism::ScramSha256 => "SCRAM-SHA-256",
            Mechanism::ScramSha512 => "SCRAM-SHA-512",
        }
    }
}

#[derive(Clone)]
pub struct Login {
    pub mechanism: Mechanism,
    pub username: String,
    pub password: String,
}

/// Sends a token, and gives the server's.
type Exchange<'a> = &'a mut dyn FnMut(&str) -> Result<String, Failure>;

impl Login {
    pub fn perform(&self, random: &[u8], exchange: Exchange<'_>) -> Result<(), Failure> {
        let nonce = BASE64_STANDARD.encode(random);
        match self.mechanism {
            Mechanism::Plain => exchange(&format!("\0{}\0{}", self.username, self.password)).map(drop),
            Mechanism::ScramSha256 => self.scram::<Sha256>(&nonce, exchange),
            Mechanism::ScramSha512 => self.scram::<Sha512>(&nonce, exchange),
        }
    }

    fn scram<H: EagerHash + Digest>(&self, nonce: &str, exchange: Exchange<'_>) -> Result<(), Failure> {
        let opening = format!("n={},r={nonce}", self.username.replace('=', "=3D").replace(',', "=2C"));
        let challenge = exchange(&format!("n,,{opening}"))?;
        let (Some(both_nonces), Some(salt), Some(rounds)) = (
            attribute(&challenge, "r=").filter(|both| both.starts_with(nonce)),
            attribute(&challenge, "s=").and_then(|salt| BASE64_STANDARD.decode(salt).ok()),
            attribute(&challenge, "i=").and_then(|rounds| rounds.parse().ok()).filter(|n| SCRAM_ROUNDS.contains(n)),
        ) else {
            return Err(Failure::lasting("a broker's SCRAM challenge has a wrong nonce, salt or number of rounds"));
        };
        let mut salted = vec![0; <H as Digest>::output_size()];
        pbkdf2::pbkdf2_hmac::<H>(self.password.as_bytes(), &salt, rounds, &mut salted);

        let answer = format!("c=biws,r={both_nonces}");
        let transcript = format!("{opening},{challenge},{answer}");
        let client_key = sign::<H>(&salted, "Client Key");
        let signature = sign::<H>(&H::digest(&client_key), &transcript);
        let proof: Vec<_> = client_key.iter().zip(signature).map(|(key, signature)| key ^ signature).collect();
        let verdict = exchange(&format!("{answer},p={}", BASE64_STANDARD.encode(proof)))?;

        let expected = BASE64_STANDARD.encode(sign::<H>(&sign::<H>(&salted, "Server Key"), &transcript));
        if attribute(&verdict, "v=") != Some(&expected) {
            return Err(Failure::lasting("a broker cannot prove that it knows the password, so it is not trusted"));
        }
        Ok(())
    }
}

fn attribute<'a>(token: &'a str, prefix: &str) -> Option<&'a str> {
    token.split(',').find_map(|part| part.strip_prefix(prefix))
}

fn sign<H: EagerHash>(key: &[u8], text: &str) -> Vec<u8> {
    let mac = Hmac::<H>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONCES: &str = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const VERDICT: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

    /// With the values of RFC 7677. Gives the tokens that were sent.
    fn converse(nonces: &str, rounds: u32, verdict: &str) -> Result<Vec<String>, String> {
        let login = Login { mechanism: Mechanism::ScramSha256, username: "user".into(), password: "pencil".into() };
        let mut answers = vec![verdict.to_owned(), format!("r={nonces},s=W22ZaJ0SNY7soEsUEjb6gQ==,i={rounds}")];
        let mut sent = Vec::new();
        login.scram::<Sha256>(&NONCES[..20], &mut |token| {
            sent.push(token.to_owned());
            Ok(answers.pop().unwrap())
        })?;
        Ok(sent)
    }

    #[test]
    fn the_proof_is_that_of_the_standard() {
        let proof = format!("c=biws,r={NONCES},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
        assert_eq!(converse(NONCES, 4096, VERDICT).unwrap(), ["n,,n=user,r=rOprNGfwEbeRWgbNEkqO", &proof]);
    }

    #[test]
    fn a_server_that_cuts_corners_is_refused() {
        assert!(converse(NONCES, 4096, "v=AAAA").unwrap_err().contains("cannot prove"));
        assert!(converse(NONCES, 1, VERDICT).unwrap_err().contains("rounds"));
        assert!(converse("other", 4096, VERDICT).unwrap_err().contains("nonce"));
    }
}
