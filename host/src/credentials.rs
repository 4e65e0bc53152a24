//! AWS credentials, for the sinks whose config asks for them. None is ever stored.

use anyhow::{Context, Result};

use crate::config::{Problem, Table};
use crate::net::Route;
use crate::output;

/// Where to look.
#[derive(Clone)]
pub enum Origin {
    Environment,
}

#[derive(Clone)]
pub struct Aws {
    pub access_key: String,
    pub secret_key: String,
    pub session_token: Option<String>,
    pub region: Option<String>,
}

/// Reads the keys `credentials` and `profile`. `by_default` is for the built-in that always asks.
pub fn read_config(table: &mut Table, by_default: bool) -> Result<Option<Origin>, Problem> {
    let is_asked = table.read("credentials", |node| node.choice(&["environment"]))?.is_some();
    Ok((is_asked || by_default).then_some(Origin::Environment))
}

/// One plugin instance's.
#[derive(Default)]
pub struct Cache(Option<Aws>);

impl Cache {
    pub async fn get(&mut self, origin: &Origin, route: &Route, refresh: bool) -> Result<Aws> {
        if let Some(known) = self.0.clone().filter(|_| !refresh) {
            return Ok(known);
        }
        let found = find(origin, route).await?;
        [&found.secret_key].into_iter().chain(&found.session_token).for_each(|secret| output::hide(secret, "***"));
        Ok(self.0.insert(found).clone())
    }
}

pub async fn find(Origin::Environment: &Origin, _: &Route) -> Result<Aws> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let required = |name| variable(name).with_context(|| format!("there are no credentials: {name} is not set"));
    Ok(Aws {
        access_key: required("AWS_ACCESS_KEY_ID")?,
        secret_key: required("AWS_SECRET_ACCESS_KEY")?,
        session_token: variable("AWS_SESSION_TOKEN"),
        region: variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")),
    })
}
