//! Turns Slurm's indexes of GPUs into names that the daemon knows.
//!
//! An index is a position in slurmd's list of GPUs. Types, links and AutoDetect all reorder that list, so it is taken
//! from slurmd, and not from gres.conf.

use super::peers::Cluster;
use anyhow::{Context, ensure};

/// A line of gres.conf, as slurmd has merged it.
#[derive(Debug, PartialEq)]
struct GresLine<'a> {
    count: usize,
    /// In Slurm's notation for lists, such as `/dev/nvidia[0-3]`.
    files: &'a str,
}

/// `visible` is `CUDA_VISIBLE_DEVICES`, which has a UUID in place of the index where Slurm knows one.
pub async fn device_names(cluster: &Cluster, indexes: &str, visible: &str) -> anyhow::Result<Vec<String>> {
    let listing = cluster.run("slurmd", &["-G", "-N", &cluster.node]).await?.stderr;
    let mut gpus = Vec::new();
    for GresLine { count, files } in parse_listing(&listing)? {
        let expanded = if files.contains('[') {
            cluster.run("scontrol", &["show", "hostnames", files]).await?.stdout
        } else {
            files.replace(',', "\n")
        };
        gpus.extend(files_by_gpu(count, expanded.lines().map(String::from).collect())?);
    }
    choose(&gpus, indexes, visible)
}

/// Parses `slurmd -G`. It ignores `Index`, which is not the GPU's position but the number that ends its file's name.
fn parse_listing(listing: &str) -> anyhow::Result<Vec<GresLine<'_>>> {
    let lines = listing.lines().filter_map(|line| Some(line.split_once("Gres Name=gpu ")?.1));
    lines
        .map(|line| {
            let value = |key| line.split(' ').find_map(|pair| pair.strip_prefix(key));
            let record = || Some(GresLine { count: value("Count=")?.parse().ok()?, files: value("File=")? });
            record().with_context(|| format!("`slurmd -G` lists a GPU with no File: {line}"))
        })
        .collect()
}

/// The files of each GPU on a line. With `File` each file is a GPU, and with `MultipleFiles` they all belong to one.
fn files_by_gpu(count: usize, files: Vec<String>) -> anyhow::Result<Vec<Vec<String>>> {
    ensure!(count == 1 || count == files.len(), "`slurmd -G` lists {count} GPUs for the files {files:?}");
    Ok(if count == 1 { vec![files] } else { files.into_iter().map(|file| vec![file]).collect() })
}

fn choose(gpus: &[Vec<String>], indexes: &str, visible: &str) -> anyhow::Result<Vec<String>> {
    let mut names = Vec::new();
    let mut visible = visible.split(',');
    for index in indexes.split(',') {
        if let Some(uuid) = visible.next().filter(|name| name.starts_with("MIG-") || name.starts_with("GPU-")) {
            names.push(uuid.into());
            continue;
        }
        let files = index.parse().ok().and_then(|position: usize| gpus.get(position));
        let files =
            files.with_context(|| format!("the job has GPU {index:?}, but `slurmd -G` lists {}", gpus.len()))?;
        ensure!(
            !files.iter().any(|file| file.contains("nvidia-caps")),
            "GPU {index} is a MIG instance, and Slurm gave no UUID for it; use AutoDetect=nvml in gres.conf"
        );
        // Files without a number, such as /dev/kfd, belong to all devices.
        let own = files.iter().filter(|file| file.ends_with(|last: char| last.is_ascii_digit()));
        let before = names.len();
        names.extend(own.cloned());
        ensure!(names.len() > before, "none of the files of GPU {index} is one device's own: {files:?}");
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gpus_take_up_positions() {
        let listing = "slurmd: gpu/nvml: 2 GPU system device(s) detected\n\
            slurmd: Gres Name=shard Type=x Count=4 Index=3 ID=1 File=/dev/nvidia3 Links=(null)\n\
            Gres Name=gpu Type=x Count=2 Index=0 ID=2 File=/dev/nvidia[2-3] Cores=0-7 CoreCnt=8 Links=(null)\n";
        assert_eq!(parse_listing(listing).unwrap(), [GresLine { count: 2, files: "/dev/nvidia[2-3]" }]);
        assert!(parse_listing("slurmd: Gres Name=gpu Type=(null) Count=2 ID=2 Links=(null)").is_err());
        assert!(files_by_gpu(3, vec!["/dev/nvidia2".into(), "/dev/nvidia3".into()]).is_err());
    }

    #[test]
    fn a_gpu_that_cannot_be_named_is_an_error() {
        let gpus = ["/dev/dri/renderD129,/dev/kfd", "/dev/nvidia0,/dev/nvidia-caps/nvidia-cap12", "/dev/null"];
        let gpus = gpus.map(|files| files.split(',').map(String::from).collect::<Vec<_>>());
        assert_eq!(choose(&gpus, "0,1", "0,MIG-1234").unwrap(), ["/dev/dri/renderD129", "MIG-1234"]);
        for (indexes, why) in [("0,1", "MIG instance"), ("0,2", "device's own"), ("3", "lists 3"), ("x", "lists 3")] {
            let error = choose(&gpus, indexes, indexes).unwrap_err().to_string();
            assert!(error.contains(why), "{indexes}: {error}");
        }
    }
}
