//! `merge`: the reports of all shards in, one report out.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::output;
use crate::model::report::{Commands, GateChange, Report, WorkloadReport};
use crate::model::shard::ShardOf;
use crate::store::measurements::{self, Measurements};

pub struct Merged {
    pub workloads: Vec<WorkloadReport>,
    pub changes: Vec<GateChange>,
    pub commands: Commands,
}

struct Part {
    folder: PathBuf,
    of: ShardOf,
    report: Report,
}

/// Each of `folders` is a shard's, or holds shards' folders.
pub fn merge(folders: &[PathBuf], out: &Path) -> Result<Merged> {
    let mut parts = BTreeMap::<usize, Part>::new();
    let is_out = |folder: &Path| folder.canonicalize().ok() == out.canonicalize().ok();
    // A shard's own reports stay, even where `--out` names its folder by mistake.
    let is_shard = output::read_report(out).is_ok_and(|report| report.shard.is_some());
    if !is_shard && !folders.iter().any(|given| is_out(given)) {
        output::claim_folder(out)?;
    }
    for given in folders {
        let found: Vec<_> = measurements::folders_under(given)?
            .into_iter()
            .filter(|folder| folder == given || !is_out(folder))
            .collect();
        ensure!(!found.is_empty(), "{} holds no run; name the folders that the shards' `--out` made", given.display());
        for folder in found {
            ensure!(!is_out(&folder), "`--out` is the shard's folder {}; choose another", folder.display());
            let report = output::read_report(&folder)?;
            let of =
                report.shard.clone().with_context(|| format!("{} was not run with `--shard`", folder.display()))?;
            if let Some(first) = parts.values().next() {
                check_same_job(first, &of, &folder)?;
            }
            if let Some(twin) = parts.get(&of.shard.index) {
                bail!(
                    "shard {}/{} is there twice, in {} and {}",
                    of.shard.index,
                    of.shard.count,
                    twin.folder.display(),
                    folder.display()
                );
            }
            parts.insert(of.shard.index, Part { folder, of, report });
        }
    }
    let first = parts.values().next().context("there is no shard")?;
    let whole = first.of.clone();
    // Shards may have been given different approvals, and the strictest counts.
    let mut changes: Vec<_> = parts.values().flat_map(|part| part.report.gate_changes.clone()).collect();
    changes.sort_by_key(|change| !change.blocks);
    let mut listed = HashSet::new();
    changes.retain(|change| listed.insert((change.workload.clone(), change.description.clone())));
    let missing: Vec<_> = (1..=whole.shard.count)
        .filter(|index| !parts.contains_key(index))
        .map(|index| format!("{index}/{}", whole.shard.count))
        .collect();
    ensure!(
        missing.is_empty(),
        "shard {} is missing, so its workloads are not measured; run it again",
        missing.join(", ")
    );

    let (mut stored, mut workloads) = (Measurements::default(), Vec::new());
    for part in parts.into_values() {
        let of_part = measurements::read(&part.folder)?;
        stored.workloads.extend(of_part.workloads);
        stored.unmeasured.extend(of_part.unmeasured);
        stored.disturbed.extend(of_part.disturbed);
        workloads.extend(part.report.workloads);
    }
    workloads.sort_by_cached_key(|workload| whole.workloads.iter().position(|name| *name == workload.name));
    ensure!(
        workloads.iter().map(|workload| &workload.name).eq(&whole.workloads),
        "the shards do not hold each workload once; run them all with one perfgate"
    );
    measurements::write(out, &stored)?;
    Ok(Merged { workloads, changes, commands: whole.commands })
}

fn check_same_job(first: &Part, other: &ShardOf, folder: &Path) -> Result<()> {
    let differences = [
        (first.of.shard.count != other.shard.count, "numbers of shards"),
        (first.of.workloads != other.workloads, "workloads"),
        (first.of.commit.as_ref().zip(other.commit.as_ref()).is_some_and(|(ours, theirs)| ours != theirs), "commits"),
    ];
    match differences.into_iter().find(|(differs, _)| *differs) {
        Some((_, what)) => {
            bail!("{} and {} are not of one job: they have different {what}", first.folder.display(), folder.display())
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_that_fails_leaves_no_earlier_report() {
        let [shards, out] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let earlier = out.path().join(output::JUNIT);
        std::fs::write(&earlier, "").unwrap();
        assert!(merge(&[out.path().to_owned()], out.path()).is_err() && earlier.exists());
        assert!(merge(&[shards.path().to_owned()], out.path()).is_err() && !earlier.exists());
    }
}
