//! From the config's table to a plugin instance.

use std::any::Any;
use std::cell::RefCell;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::bindings::types;

/// What every kind of plugin has: settings, and a way to start from them.
pub trait Plugin: Sized + 'static {
    /// Give it `#[serde(deny_unknown_fields)]`, and the host suggests the nearest key for a typo.
    type Settings: DeserializeOwned;

    fn new(settings: Self::Settings) -> Result<Self, SettingsError>;
}

/// The settings of a plugin that has none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

/// A mistake in the settings. The host shows it at the line of `key` in the config file.
#[derive(Debug)]
pub struct SettingsError {
    pub key: String,
    pub message: String,
}

impl SettingsError {
    pub fn new(key: &str, message: impl Into<String>) -> Self {
        SettingsError { key: key.to_owned(), message: message.into() }
    }
}

impl From<SettingsError> for types::SettingsError {
    fn from(SettingsError { key, message }: SettingsError) -> Self {
        types::SettingsError { key, message }
    }
}

pub(crate) fn configure<P: Plugin>(settings: &str) -> Result<P, SettingsError> {
    // The host puts a plugin's last message into the reason for its failure.
    #[cfg(target_arch = "wasm32")]
    std::panic::set_hook(Box::new(|panic| crate::pipeline::warning(&panic.to_string().replace('\n', " "))));
    // Errors from a value tree carry no line and column, which would be the JSON's, not the file's.
    let tree: serde_json::Value =
        serde_json::from_str(settings).map_err(|error| SettingsError::new("", error.to_string()))?;
    P::new(serde_path_to_error::deserialize(tree).map_err(|error| {
        let key = error.path().iter().next().map(ToString::to_string).unwrap_or_default();
        SettingsError { key, message: error.into_inner().to_string() }
    })?)
}

thread_local! {
    // Exports are free functions, and a static cannot be generic.
    static INSTANCE: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

pub(crate) fn install(instance: impl Any) {
    INSTANCE.set(Some(Box::new(instance)));
}

pub(crate) fn with_instance<T: Any, R>(call: impl FnOnce(&mut T) -> R) -> R {
    INSTANCE.with_borrow_mut(|instance| {
        call(instance.as_mut().and_then(|any| any.downcast_mut()).expect("the host calls configure first"))
    })
}
