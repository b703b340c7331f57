//! Appends to the ring of ConfigMaps. Only the leader does, so it reads them once.

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use tenon_api::history::{ENTRIES, Entry, LABEL, PAGE_BYTES, PAGES, SERIAL, page_name};

use crate::requests::timed;

#[derive(Default)]
pub struct Pages {
    newest: Option<Page>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Page {
    serial: u64,
    text: String,
}

impl Page {
    /// With as many of the lines as fit, or else the next page. Also returns how many it took.
    fn with(&self, lines: &[String]) -> (Self, usize) {
        let is_full = lines.first().is_some_and(|line| self.text.len() + line.len() > PAGE_BYTES);
        let mut page =
            if is_full { Self { serial: self.serial.wrapping_add(1), text: String::new() } } else { self.clone() };
        let mut taken = 0;
        while let Some(line) = lines.get(taken).filter(|line| taken == 0 || page.text.len() + line.len() <= PAGE_BYTES)
        {
            page.text += line;
            taken += 1;
        }
        (page, taken)
    }
}

impl Pages {
    /// Returns how many entries one write took. If its reply is lost, the next one replaces it.
    pub async fn append(&mut self, client: &Client, entries: &[Entry]) -> Result<usize> {
        let api = Api::<ConfigMap>::default_namespaced(client.clone());
        let newest = match self.newest.take() {
            Some(page) => page,
            None => read_newest(&api).await?,
        };
        let lines: Vec<String> = entries.iter().map(|entry| format!("{}\n", json!(entry))).collect();
        let (page, taken) = self.newest.insert(newest).with(&lines);
        let name = page_name(page.serial);
        let object = json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {LABEL: "true"}},
            "data": {SERIAL: page.serial.to_string(), ENTRIES: page.text},
        });
        timed(api.patch(&name, &PatchParams::apply("tenon").force(), &Patch::Apply(object))).await?;
        self.newest = Some(page);
        Ok(taken)
    }
}

async fn read_newest(api: &Api<ConfigMap>) -> Result<Page> {
    let mut newest = Page::default();
    for place in 0..PAGES {
        let mut data = timed(api.get_opt(&page_name(place))).await?.and_then(|it| it.data).unwrap_or_default();
        if let Some(serial) = data.get(SERIAL).and_then(|text| text.parse().ok()).filter(|it| *it >= newest.serial) {
            newest = Page { serial, text: data.remove(ENTRIES).unwrap_or_default() };
        }
    }
    Ok(newest)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_ring_keeps_the_newest_lines_within_its_size() {
        let lines: Vec<String> = (0..10_000).map(|number| format!("{number:0999}\n")).collect();
        let (mut page, mut ring, mut rest) = (Page::default(), BTreeMap::new(), lines.as_slice());
        while !rest.is_empty() {
            let taken;
            (page, taken) = page.with(&rest[..rest.len().min(50)]);
            ring.insert(page_name(page.serial), page.clone());
            rest = &rest[taken..];
        }
        let mut pages: Vec<Page> = ring.into_values().collect();
        pages.sort_by_key(|page| page.serial);
        let kept: String = pages.iter().map(|page| page.text.as_str()).collect();
        assert!(pages.len() == 16 && pages.iter().all(|page| page.text.len() <= PAGE_BYTES));
        assert!(kept.len() > 15 * 131_000 && lines.concat().ends_with(&kept));
    }
}
