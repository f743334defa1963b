pub(super) mod binomial;
pub(super) mod chain;
pub(super) mod direct;
pub(super) mod doubling;
pub(super) mod sites;
pub(super) mod slices;

super::listed!(direct, doubling, binomial, chain, slices, sites);
