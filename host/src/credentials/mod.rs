//! AWS credentials, for the sinks whose config asks for them. None is ever stored.

mod profile;
mod role;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::config::{Problem, Table};
use crate::net::Route;
use crate::output;

/// Whoever renews a profile's keys does not say when they end, so the files are read this often.
const KEPT: Duration = Duration::from_mins(1);
/// AWS has a role's next credentials ready this long before the last ones end.
const RENEWAL_MARGIN: Duration = Duration::from_mins(5);
/// Between two tries at renewing credentials that are still good.
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);

/// Where to look.
#[derive(Clone)]
pub enum Origin {
    Config(Aws),
    /// The environment, and then the profile files. Never the network.
    Auto,
    Environment,
    Profile(Option<String>),
    Instance,
    Container,
}

#[derive(Clone)]
pub struct Aws {
    pub access_key: String,
    pub secret_key: String,
    pub session_token: Option<String>,
    pub region: Option<String>,
    /// How long they were good for when they were found, if that is known.
    lifetime: Option<Duration>,
}

impl Aws {
    fn new(access_key: String, secret_key: String, session_token: Option<String>) -> Aws {
        [&secret_key].into_iter().chain(&session_token).for_each(|secret| output::hide(secret, "***"));
        Aws { access_key, secret_key, session_token, region: None, lifetime: None }
    }
}

/// `by_default` is for the built-in that always asks. Any other plugin asks by having `credentials`,
/// and without it keeps the other keys as its own.
pub fn read_config(table: &mut Table, by_default: bool) -> Result<Option<Origin>, Problem> {
    let origins = [Origin::Auto, Origin::Environment, Origin::Profile(None), Origin::Instance, Origin::Container];
    let names = ["auto", "environment", "profile", "instance", "container"];
    let chosen = table.read("credentials", |node| Ok(origins[node.choice(&names)?].clone()))?;
    let Some(chosen) = chosen.or(by_default.then_some(Origin::Auto)) else { return Ok(None) };
    let mut text = |key| table.read(key, |node| Ok((node.text()?.trim().to_owned(), node.span.clone())));
    let (profile, access_key, secret_key) = (text("profile")?, text("access_key")?, text("secret_key")?);
    let session_token = text("session_token")?;
    let (span, message) = match (chosen, profile, access_key, secret_key, session_token) {
        (chosen, None, None, None, None) => return Ok(Some(chosen)),
        (Origin::Auto | Origin::Profile(_), Some((name, _)), None, None, None) => {
            return Ok(Some(Origin::Profile(Some(name))));
        }
        (Origin::Auto, None, Some((access_key, _)), Some((secret_key, _)), token) => {
            return Ok(Some(Origin::Config(Aws::new(access_key, secret_key, token.map(|(token, _)| token)))));
        }
        (_, Some((_, span)), ..) | (_, _, Some((_, span)), Some(_), _) => (span, "the credentials have two sources"),
        (_, _, Some((_, span)), ..) => (span, "`secret_key` is missing"),
        (_, _, _, Some((_, span)), _) | (.., Some((_, span))) => (span, "`access_key` is missing"),
    };
    Err(Problem::new(span, message, "set `access_key` with `secret_key`, or `profile`, or `credentials`"))
}

/// One plugin instance's.
#[derive(Default)]
pub struct Cache(Option<Kept>);

struct Kept {
    credentials: Aws,
    renewal: Instant,
    end: Option<Instant>,
}

impl Cache {
    pub async fn get(&mut self, origin: &Origin, route: &Route, refresh: bool) -> Result<Aws> {
        let now = Instant::now();
        if let Some(kept) = self.0.as_ref().filter(|kept| !refresh && now < kept.renewal) {
            return Ok(kept.credentials.clone());
        }
        match (find(origin, route).await, &mut self.0) {
            (Ok(credentials), kept) => {
                let early =
                    |lifetime: Duration| lifetime.saturating_sub(RENEWAL_MARGIN).max(RENEWAL_PAUSE.min(lifetime));
                let (renewal, end) = (credentials.lifetime.map_or(KEPT, early), credentials.lifetime);
                *kept = Some(Kept {
                    credentials: credentials.clone(),
                    renewal: now + renewal,
                    end: end.map(|end| now + end),
                });
                Ok(credentials)
            }
            // A role's service may be away for a moment.
            (Err(_), Some(kept)) if !refresh && kept.end.is_some_and(|end| now < end) => {
                kept.renewal = now + RENEWAL_PAUSE;
                Ok(kept.credentials.clone())
            }
            (Err(error), _) => Err(error),
        }
    }
}

async fn find(origin: &Origin, route: &Route) -> Result<Aws> {
    let found = match origin {
        Origin::Config(credentials) => credentials.clone(),
        Origin::Auto if variable("AWS_ACCESS_KEY_ID").is_none() => profile::credentials(None).context(
            "there are no credentials: set `access_key` and `secret_key`, or AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY, or for a role credentials = \"instance\" or \"container\"",
        )?,
        Origin::Auto | Origin::Environment => {
            let required =
                |name| variable(name).with_context(|| format!("there are no credentials: {name} is not set"));
            Aws::new(required("AWS_ACCESS_KEY_ID")?, required("AWS_SECRET_ACCESS_KEY")?, variable("AWS_SESSION_TOKEN"))
        }
        Origin::Profile(name) => profile::credentials(name.as_deref())?,
        Origin::Instance => role::of_instance(route).await.context("cannot get the instance's role")?,
        Origin::Container => role::of_container(route).await.context("cannot get the container's role")?,
    };
    Ok(Aws { region: variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")).or(found.region), ..found })
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
