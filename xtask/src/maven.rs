//! Java libraries and servers from Maven Central, kept in the user's cache.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use edgebus_plugin_build::cache_dir;

use crate::interop::{download, require};

const COPY_GOAL: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";

/// Gives a Java class path with `artifacts` and all that they need. Each is `GROUP:NAME:VERSION`,
/// with `!` at its end if it is wanted without what it needs.
pub fn classpath(name: &str, artifacts: &[&str]) -> Result<String> {
    require("javac", &["default-jdk-headless"])?;
    let folder = cache_dir().join(format!("maven-{name}"));
    let (jars, pom, installed) = (folder.join("jars"), project(name, artifacts)?, folder.join("installed.xml"));
    if !fs::read_to_string(&installed).is_ok_and(|installed| installed == pom) {
        require("mvn", &["maven"])?;
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("pom.xml"), pom)?;
        download(
            Command::new("mvn")
                .args(["--batch-mode", "--quiet", COPY_GOAL, "-DoutputDirectory=jars", "-Dmdep.prependGroupId=true"])
                .current_dir(&folder),
        )?;
        fs::rename(folder.join("pom.xml"), installed)?;
    }
    Ok(jars.join("*").display().to_string())
}

fn project(name: &str, artifacts: &[&str]) -> Result<String> {
    const ALONE: &str =
        "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>";
    let mut dependencies = String::new();
    for artifact in artifacts {
        let (artifact, exclusions) = artifact.strip_suffix('!').map_or((*artifact, ""), |alone| (alone, ALONE));
        let parts = <[&str; 3]>::try_from(artifact.split(':').collect::<Vec<_>>());
        let [group, id, version] = parts.ok().with_context(|| format!("{artifact} is not GROUP:NAME:VERSION"))?;
        dependencies += &format!(
            "<dependency><groupId>{group}</groupId><artifactId>{id}</artifactId><version>{version}</version>\
             {exclusions}</dependency>\n"
        );
    }
    Ok(format!(
        "<project><modelVersion>4.0.0</modelVersion>\n\
         <groupId>edgebus</groupId><artifactId>{name}</artifactId><version>0</version>\n\
         <dependencies>\n{dependencies}</dependencies></project>\n"
    ))
}
