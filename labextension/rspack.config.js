// By default, ids are hashes of absolute paths, and the committed build would depend on its folder.
module.exports = { optimization: { moduleIds: 'natural', chunkIds: 'natural' } };
