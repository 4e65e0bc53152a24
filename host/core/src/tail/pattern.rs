//! Path patterns, matched one folder level at a time so that only the folders that can hold a
//! match are ever listed.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Pattern {
    /// The folders before the first wildcard.
    root: PathBuf,
    /// Never empty, and the last is a name.
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
enum Step {
    /// `**`
    AnyFolders,
    /// There is no matcher for a name without wildcards.
    Name { text: String, matcher: Option<glob::Pattern> },
}

impl Step {
    fn new(text: &str) -> Result<Step, String> {
        if text == "**" {
            return Ok(Step::AnyFolders);
        }
        // Within a name, two stars mean no more than one.
        let glob = || glob::Pattern::new(&folded(text).replace("**", "*"));
        let matcher = has_wildcard(text).then(glob).transpose().map_err(|error| error.msg.to_owned())?;
        Ok(Step::Name { text: text.to_owned(), matcher })
    }

    fn matches(&self, name: &OsStr) -> bool {
        let Step::Name { text, matcher } = self else { return false };
        let name = name.to_string_lossy();
        let name = folded(&name);
        // A folder may really be called `[prod]`.
        name == folded(text) || matcher.as_ref().is_some_and(|matcher| matcher.matches(&name))
    }
}

/// Windows ignores letter case in names.
fn folded(name: &str) -> Cow<'_, str> {
    if cfg!(windows) { name.to_lowercase().into() } else { name.into() }
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

impl Pattern {
    /// A relative pattern starts at `base`, whose own characters are never wildcards.
    pub fn new(base: &Path, text: &str) -> Result<Pattern, String> {
        let (mut root, mut steps) = (base.to_owned(), Vec::new());
        let mut components = Path::new(text).components().peekable();
        while let Some(component) = components.next() {
            let name = component.as_os_str().to_string_lossy();
            match component {
                Component::CurDir => {}
                Component::Normal(_) if !steps.is_empty() || has_wildcard(&name) || components.peek().is_none() => {
                    steps.push(Step::new(&name)?);
                }
                _ if steps.is_empty() => root.push(component),
                _ => return Err("`..` cannot follow a wildcard".to_owned()),
            }
        }
        match steps.last() {
            None => {
                return Err("it names no file; end it with a file name or a wildcard".to_owned());
            }
            Some(Step::AnyFolders) => steps.push(Step::new("*")?),
            Some(_) => {}
        }
        Ok(Pattern { root, steps })
    }

    /// Matches this one path, whatever characters it has.
    pub fn exactly(path: &Path) -> Pattern {
        let text = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Pattern { root: path.parent().unwrap_or(path).to_owned(), steps: vec![Step::Name { text, matcher: None }] }
    }

    /// As [`new`](Self::new), but a bare name such as `*.gz` matches in every folder.
    pub fn exclusion(base: &Path, text: &str) -> Result<Pattern, String> {
        if text.contains(std::path::is_separator) {
            return Pattern::new(base, text);
        }
        Pattern::new(Path::new(""), &format!("**/{text}"))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The steps that apply inside a folder called `name`, if `step` applies to its parent. A `**`
    /// does not go through links, which could form a loop.
    pub(super) fn enter(&self, step: usize, name: &OsStr, is_link: bool) -> impl Iterator<Item = usize> {
        let named = self.named_step(step);
        let stay = (named > step && !is_link).then_some(step);
        let advance = (named + 1 < self.steps.len() && self.steps[named].matches(name)).then_some(named + 1);
        stay.into_iter().chain(advance)
    }

    /// Whether a file called `name` matches, in a folder that `step` applies to.
    pub(super) fn accepts(&self, step: usize, name: &OsStr) -> bool {
        let named = self.named_step(step);
        named + 1 == self.steps.len() && self.steps[named].matches(name)
    }

    /// The first step from `step` on that is not `**`.
    fn named_step(&self, step: usize) -> usize {
        step + self.steps[step..].iter().take_while(|step| matches!(step, Step::AnyFolders)).count()
    }

    pub fn matches(&self, path: &Path) -> bool {
        let mut names = path.iter();
        let same = |one: &OsStr, other: &OsStr| folded(&one.to_string_lossy()) == folded(&other.to_string_lossy());
        if !self.root.iter().all(|root| names.next().is_some_and(|name| same(root, name))) {
            return false;
        }
        let Some(file) = names.next_back() else { return false };
        let mut steps = vec![0];
        for folder in names {
            steps = steps.iter().flat_map(|&step| self.enter(step, folder, false)).collect();
            steps.sort_unstable();
            steps.dedup();
        }
        steps.iter().any(|&step| self.accepts(step, file))
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut path = self.root.clone();
        path.extend(self.steps.iter().map(|step| if let Step::Name { text, .. } = step { text } else { "**" }));
        path.display().fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_paths() {
        let cases = [
            ("/a/dir_*/log.*", "/a/dir_1/log.2", true),
            ("/a/dir_*/log.*", "/a/dir_1/b/log.2", false),
            ("/a/**/*.log", "/a/x.log", true),
            ("/a/**/*.log", "/a/b/c/x.log", true),
            ("/a/**/b/**/x", "/a/b/b/c/x", true),
            ("/a/**", "/a/b/x", true),
            ("/a/[prod]/x**.txt", "/a/[prod]/x1.txt", true),
            ("/a/服?/[甲乙].log", "/a/服一/乙.log", true),
            ("./logs/x", "/base[1]/logs/x", true),
            ("logs/x", "/base1/logs/x", false),
        ];
        for (text, path, expected) in cases {
            let pattern = Pattern::new(Path::new("/base[1]"), text).unwrap();
            assert_eq!(pattern.matches(Path::new(path)), expected, "{text} on {path}");
        }
    }

    #[test]
    fn a_bare_exclusion_applies_in_every_folder() {
        assert!(Pattern::exclusion(Path::new("/base"), "*.gz").unwrap().matches(Path::new("/var/log/x.gz")));
    }
}
