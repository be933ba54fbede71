//! TOML in, resolved workloads out. Every mistake is found here, before anything runs.

mod layer;
mod resolve;
mod source;
pub mod values;
mod workload;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

pub use self::layer::Layer;
use self::source::Source;
use self::values::{Percent, Span};
pub use self::workload::{BackendKind, NcuSettings, Workload, fill};
use crate::input;
use crate::model::policy::Policy;
use crate::model::words;
use crate::reduce::Recipe;

const BUILT_IN: &str = include_str!("../../config/defaults.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(default)]
    defaults: Layer,
    #[serde(default)]
    profile: BTreeMap<String, Layer>,
    #[serde(default)]
    workload: Vec<toml::Spanned<Layer>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BuiltIn {
    defaults: Layer,
    floor: BTreeMap<String, Span>,
    checklist: ChecklistLimits,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ChecklistLimits {
    coverage: Percent,
}

fn built_in() -> Result<BuiltIn> {
    Source { name: "config/defaults.toml", text: BUILT_IN }.parse()
}

/// The share of device time that the gated kernels of a representative workload make up.
pub fn representative_share() -> Result<f64> {
    Ok(built_in()?.checklist.coverage.0)
}

/// How to reduce and judge where there is no manifest.
pub fn without_manifest(flags: &Layer) -> Result<(Recipe, Policy)> {
    Ok(resolve::judging(flags, &built_in()?))
}

/// What the command line says about a manifest.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub profile: Option<String>,
    pub flags: Layer,
}

pub fn load(path: &Path, choices: &Choices) -> Result<Vec<Workload>> {
    if !path.exists() {
        bail!(
            "there is no manifest at {}; write one with `perfgate init`, or name it with `--manifest`",
            path.display()
        );
    }
    let name = path.display().to_string();
    let text = input::read_text(path).context(name.clone())?;
    let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    parse(&name, &text, &folder, choices)
}

/// `folder` is what the manifest's paths are relative to.
pub fn parse(name: &str, text: &str, folder: &Path, choices: &Choices) -> Result<Vec<Workload>> {
    let source = Source { name, text };
    let document: Document = source.parse()?;
    let built_in = built_in()?;
    check_placement(&document, &source)?;
    if document.workload.is_empty() {
        bail!("{name} lists no workload; add a `[[workload]]` with a `name` and a `command`");
    }
    let profile = choices.profile.as_deref();
    if let Some(profile) = profile {
        check_profile(profile, &document, name)?;
    }

    let (mut workloads, mut names) = (Vec::new(), HashSet::new());
    for declared in &document.workload {
        let (layer, at) = (declared.get_ref(), declared.span().start);
        let layers = [
            profile.and_then(|profile| layer.profile.as_ref()?.get_ref().get(profile)),
            Some(layer),
            profile.and_then(|profile| document.profile.get(profile)),
            Some(&document.defaults),
        ];
        let given = layers.into_iter().flatten().fold(choices.flags.clone(), Layer::over);
        for workload in resolve::workloads(&given, &built_in, folder, &source, at)? {
            if !names.insert(workload.name.clone()) {
                return Err(source.error(at, format!("there are two workloads named `{}`; rename one", workload.name)));
            }
            workloads.push(workload);
        }
    }
    Ok(workloads)
}

/// Keeps the workloads that `wanted` names. The name of a matrix stands for all its combinations.
pub fn select(mut workloads: Vec<Workload>, wanted: &[String]) -> Result<Vec<Workload>> {
    let is_named = |workload: &Workload, name: &String| words::is_named(&workload.name, name);
    if let Some(unknown) = wanted.iter().find(|name| !workloads.iter().any(|workload| is_named(workload, name))) {
        bail!(
            "there is no workload `{unknown}`; the manifest has {}",
            words::list(workloads.iter().map(|workload| &workload.name), 30)
        );
    }
    workloads.retain(|workload| wanted.is_empty() || wanted.iter().any(|name| is_named(workload, name)));
    Ok(workloads)
}

fn check_placement(document: &Document, source: &Source) -> Result<()> {
    let overrides = document
        .workload
        .iter()
        .filter_map(|layer| layer.get_ref().profile.as_ref())
        .flat_map(|profiles| profiles.get_ref().values());
    for layer in [&document.defaults].into_iter().chain(document.profile.values()).chain(overrides) {
        if let Some(name) = &layer.name {
            return Err(source.error(name.span().start, "`name` belongs directly under a `[[workload]]`"));
        }
        if let Some(profile) = &layer.profile {
            return Err(
                source.error(profile.span().start, "a profile is `[profile.NAME]` or `[workload.profile.NAME]`")
            );
        }
    }
    Ok(())
}

fn check_profile(profile: &str, document: &Document, name: &str) -> Result<()> {
    let of_workloads = document.workload.iter().filter_map(|layer| layer.get_ref().profile.as_ref());
    let known: std::collections::BTreeSet<_> =
        of_workloads.flat_map(|profiles| profiles.get_ref().keys()).chain(document.profile.keys()).collect();
    if !known.iter().any(|known| *known == profile) {
        bail!("{name} has no `[profile.{profile}]`; its profiles: {}", words::list(known, 30));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
