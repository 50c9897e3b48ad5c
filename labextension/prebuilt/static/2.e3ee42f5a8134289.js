"use strict";(self.rspackChunkcodegem_jupyter=self.rspackChunkcodegem_jupyter||[]).push([[2],{31(e,o,r){var t=r(29),n=r.n(t),a=r(30),i=(r.n(a))()(n());i.push([e.id,`/* Review and the prompt, inside cells. Colours are tints, so that they suit any theme. */
.jp-NotebookPanel {
  --codegem-added: rgb(46 160 67 / 16%);
  --codegem-added-word: rgb(46 160 67 / 32%);
  --codegem-removed: rgb(248 81 73 / 14%);
  --codegem-removed-word: rgb(248 81 73 / 30%);
}

.codegem-row {
  padding: 4px 0 4px calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width));
}

/* Here JupyterLab puts a cell's number above it. */
@media (width <= 760px) {
  .codegem-row {
    padding-left: var(--jp-cell-collapser-width);
  }
}

.codegem-line {
  display: flex;
  flex-wrap: wrap;
  gap: 6px;
  align-items: center;
}

.codegem-button,
:is(.codegem-fix, .codegem-options) button {
  padding: 3px 10px;
  border: 1px solid var(--jp-border-color1);
  border-radius: 6px;
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  cursor: pointer;
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
  white-space: nowrap;
}

.codegem-button:hover:enabled,
:is(.codegem-fix, .codegem-options) button:hover {
  background: var(--jp-layout-color2);
}

.codegem-button:disabled {
  cursor: default;
  opacity: 0.5;
}

.codegem-button:focus-visible {
  outline: 2px solid var(--jp-brand-color1);
  outline-offset: 1px;
}

.codegem-primary {
  border-color: var(--jp-brand-color1);
  font-weight: 600;
}

.codegem-plain {
  border-color: transparent;
}

.codegem-note {
  color: var(--jp-ui-font-color2);
  font: var(--jp-ui-font-size1) / 1.5 var(--jp-ui-font-family);
  overflow-wrap: anywhere;
}

.codegem-problem {
  color: var(--jp-error-color1);
}

.codegem-outdated-mark {
  margin-left: auto;
  padding: 1px 8px;
  border-radius: 10px;
  background: rgb(255 152 0 / 25%);
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
}

.codegem-outdated .jp-OutputArea {
  opacity: 0.55;
}

.codegem-review-bar {
  position: absolute;
  z-index: 10;
  inset: auto 12px 12px;
  width: fit-content;
  display: flex;
  flex-wrap: wrap;
  gap: 6px;
  margin: 0 auto;
  padding: 6px;
  border: 1px solid var(--jp-border-color1);
  border-radius: 10px;
  background: var(--jp-layout-color1);
  box-shadow: var(--jp-elevation-z4);
}

.codegem-review-bar[hidden],
.jp-Cell.codegem-streaming > .jp-Cell-inputWrapper {
  display: none;
}

.codegem-deletion {
  margin-top: 6px;
}

.codegem-row .codegem-deleted {
  max-height: 12em;
  margin: 0 0 4px;
  padding: 5px;
  border: 1px dashed var(--jp-border-color1);
  background: var(--codegem-removed);
  color: var(--jp-content-font-color1);
  font: var(--jp-code-font-size) / var(--jp-code-line-height) var(--jp-code-font-family);
  overflow: auto;
}

.jp-NotebookPanel .codegem-added .jp-InputArea :is(.cm-line, .jp-MarkdownOutput),
.jp-NotebookPanel .cm-editor.cm-merge-b .cm-changedLine {
  background: var(--codegem-added);
}

.jp-NotebookPanel .cm-editor.cm-merge-b .cm-changedText {
  background: var(--codegem-added-word);
}

.jp-NotebookPanel .cm-editor.cm-merge-b .cm-deletedChunk {
  background: var(--codegem-removed);
}

.jp-NotebookPanel .cm-editor.cm-merge-b .cm-deletedChunk .cm-deletedText {
  background: var(--codegem-removed-word);
}

/* Colour is not all that tells an old line from a new one. */
.jp-NotebookPanel .cm-editor.cm-merge-b .cm-deletedLine del {
  text-decoration: line-through rgb(248 81 73 / 60%);
}

.codegem-prompt svg {
  display: block;
  width: 16px;
}

.codegem-prompt input {
  flex: 1;
  min-width: 120px;
  padding: 4px 8px;
  border: 1px solid var(--jp-brand-color1);
  border-radius: 6px;
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
  outline: none;
}

.codegem-prompt .codegem-note {
  padding-left: 22px;
}

.codegem-prompt .cm-editor {
  margin-top: 4px;
  border: 1px solid var(--jp-cell-editor-border-color);
  background: var(--jp-cell-editor-background);
  font: var(--jp-code-font-size) / var(--jp-code-line-height) var(--jp-code-font-family);
}
`,""]),r.d(o,{},{A:i})},28(e,o,r){var t=r(29),n=r.n(t),a=r(30),i=r.n(a),d=r(31),c=i()(n());c.i(d.A),c.push([e.id,`#codegem-sidebar {
  background: var(--jp-layout-color1);
}

#codegem-sidebar.codegem-first-opening {
  --jp-sidebar-min-width: min(380px, 40vw);
}

#codegem-sidebar,
.codegem-view,
.codegem-docked {
  height: 100%;
}

.codegem-explanation {
  padding: 48px 24px;
  color: var(--jp-ui-font-color2);
  font-size: var(--jp-ui-font-size1);
  line-height: 1.5;
  overflow-wrap: anywhere;
  text-align: center;
}

.codegem-explanation svg {
  width: 36px;
}

.codegem-explanation h3 {
  margin: 8px 0;
  color: var(--jp-ui-font-color1);
}

.codegem-fix {
  padding: 4px 0 0 calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width));
}

:is(.codegem-fix, .codegem-options) button {
  display: inline-flex;
  gap: 6px;
  align-items: center;
}

.codegem-options {
  display: flex;
  flex-wrap: wrap;
  gap: 6px;
  align-items: center;
  padding: 2px 0 6px;
}

.codegem-options .jp-Stdin-input {
  flex: 0 1 14em;
  font: var(--jp-ui-font-size1) var(--jp-ui-font-family);
}

.codegem-options .jp-Stdin-input::placeholder {
  opacity: 1;
}

.codegem-fix svg {
  display: block;
  width: 14px;
}

/* Python's highlighter still runs on a prompt; these rules outrank its colours. */
.cm-editor .codegem-prose .cm-line,
.cm-editor .codegem-prose .cm-line span {
  color: var(--jp-content-font-color1);
  font: var(--jp-content-font-size1) / 1.5 var(--jp-content-font-family);
}

.cm-editor .codegem-prose .cm-line :is(.codegem-mark, .codegem-mark span) {
  color: var(--jp-content-link-color);
  font-weight: 600;
}
`,""]),r.d(o,{},{A:c})},30(e){e.exports=function(e){var o=[];return o.toString=function(){return this.map(function(o){var r="",t=void 0!==o[5];return o[4]&&(r+="@supports (".concat(o[4],") {")),o[2]&&(r+="@media ".concat(o[2]," {")),t&&(r+="@layer".concat(o[5].length>0?" ".concat(o[5]):""," {")),r+=e(o),t&&(r+="}"),o[2]&&(r+="}"),o[4]&&(r+="}"),r}).join("")},o.i=function(e,r,t,n,a){"string"==typeof e&&(e=[[null,e,void 0]]);var i={};if(t)for(var d=0;d<this.length;d++){var c=this[d][0];null!=c&&(i[c]=!0)}for(var p=0;p<e.length;p++){var l=[].concat(e[p]);t&&i[l[0]]||(void 0!==a&&(void 0===l[5]||(l[1]="@layer".concat(l[5].length>0?" ".concat(l[5]):""," {").concat(l[1],"}")),l[5]=a),r&&(l[2]&&(l[1]="@media ".concat(l[2]," {").concat(l[1],"}")),l[2]=r),n&&(l[4]?(l[1]="@supports (".concat(l[4],") {").concat(l[1],"}"),l[4]=n):l[4]="".concat(n)),o.push(l))}},o}},29(e){e.exports=function(e){return e[1]}},21(e,o,r){r.r(o);var t=r(22),n=r.n(t),a=r(23),i=r.n(a),d=r(24),c=r.n(d),p=r(25),l=r.n(p),s=r(26),m=r.n(s),u=r(27),g=r.n(u),f=r(28),v={};v.styleTagTransform=g(),v.setAttributes=l(),v.insert=c().bind(null,"head"),v.domAPI=i(),v.insertStyleElement=m(),n()(f.A,v);let b=f.A&&f.A.locals?f.A.locals:void 0;r.d(o,{},{default:b})},22(e){var o=[];function r(e){for(var r=-1,t=0;t<o.length;t++)if(o[t].identifier===e){r=t;break}return r}function t(e,t){for(var n={},a=[],i=0;i<e.length;i++){var d=e[i],c=t.base?d[0]+t.base:d[0],p=n[c]||0,l="".concat(c," ").concat(p);n[c]=p+1;var s=r(l),m={css:d[1],media:d[2],sourceMap:d[3],supports:d[4],layer:d[5]};if(-1!==s)o[s].references++,o[s].updater(m);else{var u=function(e,o){var r=o.domAPI(o);return r.update(e),function(o){o?(o.css!==e.css||o.media!==e.media||o.sourceMap!==e.sourceMap||o.supports!==e.supports||o.layer!==e.layer)&&r.update(e=o):r.remove()}}(m,t);t.byIndex=i,o.splice(i,0,{identifier:l,updater:u,references:1})}a.push(l)}return a}e.exports=function(e,n){var a=t(e=e||[],n=n||{});return function(e){e=e||[];for(var i=0;i<a.length;i++){var d=r(a[i]);o[d].references--}for(var c=t(e,n),p=0;p<a.length;p++){var l=r(a[p]);0===o[l].references&&(o[l].updater(),o.splice(l,1))}a=c}}},24(e){var o={};e.exports=function(e,r){var t=function(e){if(void 0===o[e]){var r=document.querySelector(e);if(window.HTMLIFrameElement&&r instanceof window.HTMLIFrameElement)try{r=r.contentDocument.head}catch(e){r=null}o[e]=r}return o[e]}(e);if(!t)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");t.appendChild(r)}},26(e){e.exports=function(e){var o=document.createElement("style");return e.setAttributes(o,e.attributes),e.insert(o,e.options),o}},25(e,o,r){e.exports=function(e){var o=r.nc;o&&e.setAttribute("nonce",o)}},23(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var o=e.insertStyleElement(e);return{update:function(r){var t,n,a;t="",r.supports&&(t+="@supports (".concat(r.supports,") {")),r.media&&(t+="@media ".concat(r.media," {")),(n=void 0!==r.layer)&&(t+="@layer".concat(r.layer.length>0?" ".concat(r.layer):""," {")),t+=r.css,n&&(t+="}"),r.media&&(t+="}"),r.supports&&(t+="}"),(a=r.sourceMap)&&"u">typeof btoa&&(t+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),e.styleTagTransform(t,o,e.options)},remove:function(){var e;null===(e=o).parentNode||e.parentNode.removeChild(e)}}}},27(e){e.exports=function(e,o){if(o.styleSheet)o.styleSheet.cssText=e;else{for(;o.firstChild;)o.removeChild(o.firstChild);o.appendChild(document.createTextNode(e))}}}}]);