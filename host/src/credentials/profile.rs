//! AWS's shared `credentials` and `config` files.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::{Aws, variable};

/// With one of these, the profile's own keys are not the ones that AWS's tools would use.
const UNSUPPORTED: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "web_identity_token_file"];

pub fn credentials(name: Option<&str>) -> Result<Aws> {
    let name = name.map(str::to_owned).or_else(|| variable("AWS_PROFILE")).unwrap_or_else(|| "default".to_owned());
    let (path, credentials) = read("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
    let (_, config) = read("AWS_CONFIG_FILE", "config")?;
    parse(&name, &credentials, &config).with_context(|| format!("the profile `{name}` in {}", path.display()))
}

/// A file that does not exist is empty.
fn read(override_name: &str, usual_name: &str) -> Result<(PathBuf, String)> {
    let usual = || Some(std::env::home_dir()?.join(".aws").join(usual_name));
    let path = variable(override_name).map(PathBuf::from).or_else(usual).context("the user has no home folder")?;
    match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok((path, String::new())),
        text => text.with_context(|| format!("cannot read {}", path.display())).map(|text| (path, text)),
    }
}

fn parse(name: &str, credentials: &str, config: &str) -> Result<Aws> {
    let mut values = section(config, |words| words == ["profile", name] || (name == "default" && words == [name]));
    values.extend(section(credentials, |words| words.join(" ") == name));
    if let Some(key) = UNSUPPORTED.iter().find(|key| values.contains_key(**key)) {
        bail!("it has `{key}`, and edgebus reads only plain keys");
    }
    let mut take = |key: &str| values.remove(key).filter(|value| !value.is_empty()).map(str::to_owned);
    let access_key = take("aws_access_key_id").context("it has no aws_access_key_id")?;
    let secret_key = take("aws_secret_access_key").context("it has no aws_secret_access_key")?;
    let found = Aws::new(access_key, secret_key, take("aws_session_token"));
    Ok(Aws { region: take("region"), ..found })
}

/// The values of the sections whose headings are wanted.
fn section(text: &str, is_wanted: impl Fn(&[&str]) -> bool) -> BTreeMap<String, &str> {
    let (mut values, mut is_inside, mut nesting_indent) = (BTreeMap::new(), false, None);
    for line in text.trim_start_matches('\u{feff}').lines() {
        let indent = line.len() - line.trim_start().len();
        if let Some((heading, _)) = line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (is_inside, nesting_indent) = (is_wanted(&Vec::from_iter(heading.split_whitespace())), None);
        } else if let Some((key, value)) = line.split_once('=').filter(|_| !line.trim().starts_with(['#', ';']))
            && is_inside
            && nesting_indent.is_none_or(|outer| indent <= outer)
        {
            // No value that is read here has a space, so what follows one is a comment.
            let value = value.split_whitespace().next().unwrap_or_default();
            // A key without a value opens the settings of one service.
            nesting_indent = value.is_empty().then_some(indent);
            values.insert(key.trim().to_ascii_lowercase(), value);
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_is_put_together_from_both_files() {
        let credentials = "[default]\naws_access_key_id=A\naws_secret_access_key=B\r\n[ edge ] # ours\n\
                           AWS_ACCESS_KEY_ID = C ; new\n#aws_session_token=old\naws_secret_access_key = D=\n";
        let config = "[profile edge]\naws_access_key_id=X\nregion = eu-west-1\ns3 =\n  region = other\n\
                      [edge]\nregion=none\n[profile admin]\nrole_arn=arn\n";
        let found = |name| {
            parse(name, credentials, config)
                .map(|aws| (aws.access_key + &aws.secret_key, aws.session_token, aws.region))
        };
        assert_eq!(found("default").unwrap(), ("AB".to_owned(), None, None));
        assert_eq!(found("edge").unwrap(), ("CD=".to_owned(), None, Some("eu-west-1".to_owned())));
        assert!(found("admin").unwrap_err().to_string().contains("`role_arn`"));
        assert!(found("other").unwrap_err().to_string().contains("no aws_access_key_id"));
    }
}
